"""What both install tests share. Each works in a temporary folder, with a copy of consumer/."""

import os
import shutil
import subprocess
from pathlib import Path

NCCL_ROOT = Path(os.environ["NCCL_ROOT"])


def run(*command, **environment):
    """Returns the output. The command inherits no path that leads to a build folder."""
    hidden = ("LD_LIBRARY_PATH", "MUSTER_ROOT", "PYTHONPATH")
    inherited = {name: value for name, value in os.environ.items() if name not in hidden}
    result = subprocess.run(
        [str(word) for word in command],
        env=inherited | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def check_cmake_consumer(folder, *options):
    source = shutil.copytree(Path(__file__).parent / "consumer", folder / "consumer")
    run("cmake", "-S", source, "-B", source / "build", "-DCMAKE_CUDA_ARCHITECTURES=90", *options)
    run("cmake", "--build", source / "build", "--target", "consumer")
    assert run(source / "build/consumer").startswith("Muster ")


def check_pkg_config_consumer(folder, prefix):
    (package_file,) = prefix.glob("**/muster.pc")

    def ask(*query):
        return run("pkg-config", *query, "muster", PKG_CONFIG_PATH=package_file.parent).split()

    source = shutil.copy(Path(__file__).parent / "consumer/main.c", folder)
    run("cc", source, "-o", folder / "main", *ask("--cflags", "--libs"))
    libraries = f"{ask('--variable=libdir')[0]}:{ask('--variable=nccl_root')[0]}/lib"
    assert run(folder / "main", LD_LIBRARY_PATH=libraries) == f"Muster {ask('--modversion')[0]}\n"
    assert Path(*ask("--variable=bitcode")).is_file()
