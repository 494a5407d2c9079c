"""The ways to install that build Muster afresh, from the last commit. Each takes minutes:

    cd tests/install && NCCL_ROOT=DIR python3 -m unittest -v test_from_git

The wheel, and the package that pip installed from git, are left in dist/ to be tried on a GPU.
"""

import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from support import check_cmake_consumer, check_pkg_config_consumer, run

SOURCE = Path(__file__).resolve().parents[2]
COMMIT = run("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
CONTENTS = (
    "lib/libmuster.so.0",
    "lib/libnccl-rma-muster.so",
    "lib/libmuster_device.bc",
    "lib/libmuster_device_lto.fatbin",
    "include/muster/muster.cuh",
    "include/muster_device.h",
)


class FromGit(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        self.python = self.folder / "venv/bin/python"

    def pip(self, *arguments):
        if not self.python.exists():
            run(sys.executable, "-m", "venv", self.folder / "venv")
        # A user has no NCCL_ROOT: the build takes the package that pyproject.toml asks for.
        run("env", "-u", "NCCL_ROOT", self.python, "-m", "pip", *arguments)

    def check_package(self):
        prefix = Path(run(self.python, "-m", "muster", "prefix").strip())
        self.assertTrue(prefix.is_relative_to(self.folder))
        for name in CONTENTS:
            self.assertTrue((prefix / name).is_file(), name)
        run(self.python, "-c", "import muster; assert muster.Status.from_bits(0)")
        return prefix

    def test_fetch_content(self):
        check_cmake_consumer(
            self.folder, f"-DMUSTER_GIT=file://{SOURCE}", f"-DMUSTER_GIT_TAG={COMMIT}"
        )

    def test_pip_install(self):
        self.pip("install", f"git+file://{SOURCE}@{COMMIT}", "nvidia-nccl-cu13>=2.30.7")
        package = self.check_package().parent
        shutil.copytree(package, SOURCE / "dist/from_git/muster", dirs_exist_ok=True)

    def test_wheel(self):
        self.pip("wheel", "-w", self.folder, f"git+file://{SOURCE}@{COMMIT}")
        (wheel,) = self.folder.glob("muster-*.whl")
        self.pip("install", f"{wheel}[nccl]")
        prefix = self.check_package()
        check_cmake_consumer(self.folder, f"-DCMAKE_PREFIX_PATH={prefix}")
        check_pkg_config_consumer(self.folder, prefix)
        (SOURCE / "dist").mkdir(exist_ok=True)
        shutil.copy(wheel, SOURCE / "dist")
