"""The ways to install that build Muster afresh, from the last commit. Each build takes minutes:

    cd tests/install && NCCL_ROOT=DIR python3 -m unittest -v test_from_git

They install from a clone, and delete it and the build tree before they use the result. The wheel,
and the package that pip installed from git, are left in dist/ to be tried on a GPU.
"""

import shutil
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

from support import NCCL_ROOT, SOURCE, User, check_nothing_names, run

COMMIT = run("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
CONTENTS = (
    "lib/libmuster.so.0",
    "lib/libmuster_collectives.so.0",
    "lib/libmuster_doctor.so",
    "include/muster/all_reduce.h",
    "lib/libnccl-rma-muster.so",
    "lib/libmuster_device.bc",
    "lib/libmuster_device_lto.fatbin",
    "lib/libmuster_device_checked.bc",
    "lib/libmuster_device_checked_lto.fatbin",
    "include/muster/muster.cuh",
    "include/muster_device.h",
    "include/muster/constants.h",
    "share/doc/muster/LICENSE",
    "share/doc/muster/LICENSE.DOCA",
    "share/doc/muster/LICENSE.NCCL",
    "share/doc/muster/NOTICE",
)
LOAD = """
from muster import _library
_library.library()
print(open("/proc/self/maps").read())
"""
LINK = """
import muster.nvrtc
source = "#include <muster_device.h>\\n__global__ void k() { muster_launch_dependents(); }"
print(muster.nvrtc.cubin(source, architecture=90)[1:4].decode())
"""
DOCTOR = """
from muster._thorough import compiler
print(compiler.cubin("meet_only", 1, 90)[1:4].decode())
"""


class FromGit(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        temporary = tempfile.TemporaryDirectory()
        cls.addClassCleanup(temporary.cleanup)
        cls.folder = Path(temporary.name).resolve()
        cls.scratch = cls.folder / "scratch"
        run("git", "clone", "--bare", SOURCE, cls.scratch / "muster.git")
        cls.url = f"file://{cls.scratch}/muster.git"


class FetchContent(FromGit):
    def test_the_installed_program_outlives_its_build(self):
        options = (f"-DMUSTER_GIT={self.url}", f"-DMUSTER_GIT_TAG={COMMIT}", "-DMUSTER_INSTALL=ON")
        build, _ = User(self.scratch, [SOURCE]).build_with_cmake(*options)
        run("cmake", "--install", build, "--prefix", self.scratch / "first")
        prefix = (self.scratch / "first").rename(self.folder / "moved")
        shutil.rmtree(self.scratch)

        check_nothing_names([SOURCE, self.scratch], prefix)
        user = User(self.folder, [SOURCE])
        user.check_program(prefix / "bin/consumer", prefix, LD_LIBRARY_PATH=NCCL_ROOT / "lib")


class Pip(FromGit):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run(sys.executable, "-m", "venv", cls.folder / "venv")
        cls.python = cls.folder / "venv/bin/python"
        # A user has no NCCL_ROOT: the build takes the package that pyproject.toml asks for. All
        # that pip clones, builds and caches is in scratch/. The cache, which serves only a named
        # requirement, spares the second command a build.
        places = {"NCCL_ROOT": None, "TMPDIR": cls.scratch, "PIP_CACHE_DIR": cls.scratch / "cache"}
        pip, requirement = (cls.python, "-m", "pip"), f"git+{cls.url}@{COMMIT}#egg=muster"
        run(*pip, "install", "--no-compile", "--target", cls.scratch / "to", requirement, **places)
        run(*pip, "wheel", "--wheel-dir", cls.folder, requirement, **places)
        cls.target = (cls.scratch / "to").rename(cls.folder / "moved")
        shutil.rmtree(cls.scratch)

        (cls.wheel,) = cls.folder.glob("muster-*.whl")
        shutil.rmtree(SOURCE / "dist/from_git", ignore_errors=True)
        shutil.copytree(cls.target, SOURCE / "dist/from_git")
        shutil.copy(cls.wheel, SOURCE / "dist")
        run(*pip, "install", f"{cls.wheel}[nccl,nvrtc,cute]", "nvidia-nccl-cu13==2.30.7")
        (cls.site,) = cls.folder.glob("venv/lib/python*/site-packages")

    def user(self):
        return User(self.folder / self._testMethodName, [SOURCE], self.site / "nvidia/nccl")

    def check_package(self, user, site, **environment):
        prefix = Path(user.run(self.python, "-m", "muster", "prefix", **environment).strip())
        self.assertEqual(prefix, site / "muster/native")
        for name in CONTENTS:
            self.assertTrue((prefix / name).is_file(), name)
        check_nothing_names([SOURCE, self.scratch], prefix.parent)
        mapped = user.run(self.python, "-c", LOAD, **environment)
        self.assertIn(str(prefix / "lib/libmuster.so.0"), mapped)
        return prefix

    def test_pip_install(self):
        self.check_package(self.user(), self.target, PYTHONPATH=self.target)

    def test_wheel(self):
        user = self.user()
        prefix = self.check_package(user, self.site)
        user.check_find_package(prefix)
        user.check_pkg_config(prefix)

    def test_the_wheel_serves_nvrtc_and_the_cute_dsl(self):
        user = self.user()
        self.assertEqual(user.run(self.python, "-c", LINK).strip(), "ELF")
        names = user.run(self.python, "-c", "import muster.cute as mc; print(mc.__all__)")
        self.assertIn("LsaBarrier", names)

    def test_the_wheel_carries_the_thorough_doctors_kernels(self):
        self.assertEqual(self.user().run(self.python, "-c", DOCTOR).strip(), "ELF")

    def test_the_wheel_carries_both_licences(self):
        (nccls,) = self.site.glob("nvidia_nccl_*.dist-info/licenses/License.txt")
        texts = {"LICENSE": SOURCE / "LICENSE", "LICENSE.NCCL": nccls}
        version = self.wheel.name.split("-")[1]
        with zipfile.ZipFile(self.wheel) as wheel:
            for folder in (
                "muster/native/share/doc/muster",
                f"muster-{version}.dist-info/licenses",
            ):
                for name, original in texts.items():
                    self.assertEqual(wheel.read(f"{folder}/{name}"), original.read_bytes())
                self.assertIn((SOURCE / "NOTICE").read_bytes(), wheel.read(f"{folder}/NOTICE"))
                self.assertIn(b"BSD-3-Clause", wheel.read(f"{folder}/LICENSE.DOCA"))
