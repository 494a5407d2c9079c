"""What the install tests share. Each works in a temporary folder, with a copy of consumer/."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
NCCL_ROOT = Path(os.environ["NCCL_ROOT"]).resolve()
COLLECTIVES = "libmuster_collectives.so"
NAMESPACE = ("unshare", "--map-root-user", "--mount")
# Takes folders, then "--", then a command that is to find those folders empty.
COVER = (
    'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; cd /; exec "$@"'
)


def run(*command, **environment):
    """Returns the output. The command inherits no path that leads to a build folder.

    A variable given as None is unset.
    """
    changes = dict.fromkeys(("LD_LIBRARY_PATH", "MUSTER_ROOT", "PYTHONPATH")) | environment
    variables = os.environ | changes
    result = subprocess.run(
        [str(word) for word in command],
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def check_nothing_names(places, prefix):
    """No text file or link under `prefix`, and no library's search path, leads to these places."""
    for name in files(prefix):
        path = prefix / name
        assert path.resolve().is_relative_to(prefix), f"{name} links to {path.resolve()}"
        content = path.read_bytes()
        if content.startswith(b"\x7fELF"):
            text = run("readelf", "--dynamic", path)
        elif b"\0" in content:
            continue
        else:
            text = content.decode(errors="replace")
            if path.suffix == ".pc":  # a default for the user to change; it may lie in the checkout
                text = re.sub(r"^nccl_root=.*", "", text, flags=re.MULTILINE)
        for place in places:
            assert str(place) not in text, f"{name} names {place}"


def check_all_come_from(prefix, record, *expected):
    """Every file of Muster's that a tool's `record` names is in `prefix`, and it names these."""
    theirs = {path.name for path in files(prefix)}
    named = {Path(word).resolve() for word in re.findall(r'(?<![\w.])/[^\s:"()\\]+', record)}
    used = {path for path in named if path.name in theirs and "muster" in "/".join(path.parts[-3:])}
    strays = {path for path in used if not path.is_relative_to(prefix)}
    assert not strays, f"not from {prefix}: {strays}"
    for name in expected:
        assert any(path.name.startswith(name) for path in used), f"{name} is not among {used}"


@functools.cache
def can_hide():
    try:
        run(*NAMESPACE, "sh", "-c", COVER, "sh", SOURCE, "--", "true")
    except (AssertionError, OSError) as error:
        print(f"\nThe checkout stays visible, for want of a namespace: {error}", file=sys.stderr)
        return False
    return True


class User:
    """Uses Muster in `folder`. Where the system grants a mount namespace, `trees` look empty."""

    def __init__(self, folder, trees, nccl=NCCL_ROOT):
        self.folder = folder
        self.nccl = nccl
        self.source = shutil.copytree(HERE / "consumer", folder / "consumer")
        # NCCL and the tools stay visible, even in the checkout, where scripts/setup puts them.
        needed = [nccl, folder, *map(Path, os.get_exec_path())]
        parts = {part for tree in trees for part in self._parts_without(needed, tree)}
        self.hidden = sorted(parts, reverse=True)  # inner folders first

    @classmethod
    def _parts_without(cls, needed, tree):
        if tree.is_symlink() or not tree.is_dir() or tree in needed:
            return []
        if not any(path.is_relative_to(tree) for path in needed):
            return [tree]
        return [part for child in tree.iterdir() for part in cls._parts_without(needed, child)]

    def run(self, *command, **environment):
        cover = (*NAMESPACE, "sh", "-c", COVER, "sh", *self.hidden, "--") if can_hide() else ()
        return run(*cover, *command, **{"NCCL_ROOT": self.nccl} | environment)

    def build_with_cmake(self, *options):
        """Returns the build folder, and the commands that ran."""
        build = self.source / "build"
        self.run("cmake", "-S", self.source, "-B", build, "-DCMAKE_CUDA_ARCHITECTURES=90", *options)
        return build, self.run("cmake", "--build", build, "--verbose")

    def check_program(self, program, prefix, **environment):
        check_all_come_from(prefix, self.run("ldd", program, **environment), "libmuster.so")
        output = self.run(program, **environment)
        assert output.startswith("Muster "), output
        return output.split()[1]

    def check_find_package(self, prefix):
        # These makefiles leave the compilers' dependency and response files in place.
        build, log = self.build_with_cmake("-GUnix Makefiles", f"-DCMAKE_PREFIX_PATH={prefix}")
        lists = [*build.rglob("*.d"), *build.rglob("*.rsp")]
        record = "\n".join([log, *(path.read_text() for path in lists)])
        headers = ("muster.h", "muster.cuh", "muster_device.h", "all_reduce.h", "all_reduce.hpp")
        bitcodes = ("libmuster_device.bc", "libmuster_device_checked.bc")
        check_all_come_from(prefix, record, *headers, *bitcodes, "libmuster.so", COLLECTIVES)
        self.check_program(build / "consumer", prefix)
        self.check_program(build / "reducer", prefix)

    def check_pkg_config(self, prefix):
        (package_file,) = prefix.glob("**/muster.pc")

        def ask(*query, package="muster"):
            command = ("pkg-config", *query, package)
            return self.run(*command, PKG_CONFIG_PATH=package_file.parent).split()

        program = self.folder / "main"
        flags = ("-H", "-Wl,--trace", *ask("--cflags", "--libs"))
        record = self.run("cc", self.source / "main.c", "-o", program, *flags)
        check_all_come_from(prefix, record, "muster.h", "libmuster.so")
        libraries = f"{ask('--variable=libdir')[0]}:{ask('--variable=nccl_root')[0]}/lib"
        version = self.check_program(program, prefix, LD_LIBRARY_PATH=libraries)
        assert [version] == ask("--modversion")
        flags = ("-H", "-Wl,--trace", *ask("--cflags", "--libs", package="muster-collectives"))
        record = self.run("cc", self.source / "reducer.c", "-o", program, *flags)
        check_all_come_from(prefix, record, "all_reduce.h", COLLECTIVES)
        self.check_program(program, prefix, LD_LIBRARY_PATH=libraries)
        (bitcode,) = ask("--variable=bitcode")
        check_all_come_from(prefix, bitcode, "libmuster_device.bc")
        assert Path(bitcode).is_file()
        (checked,) = ask("--variable=checked_bitcode")
        assert Path(checked).samefile(Path(bitcode).with_name("libmuster_device_checked.bc"))
