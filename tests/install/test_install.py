"""Installs the build in MUSTER_BUILD, moves the result, and uses it."""

import os
import tarfile
import tempfile
import unittest
from pathlib import Path

from support import NCCL_ROOT, check_cmake_consumer, check_pkg_config_consumer, run

BUILD = Path(os.environ["MUSTER_BUILD"])
SOURCE = Path(__file__).parents[2]


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


class Install(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        temporary = tempfile.TemporaryDirectory()
        cls.addClassCleanup(temporary.cleanup)
        cls.folder = Path(temporary.name)
        run("cmake", "--install", BUILD, "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")

    def test_it_holds_every_library_that_was_built(self):
        built = {path.name for pattern in ("libmuster[._]*", "libnccl-rma-muster.so")
                 for path in (BUILD / "lib").glob(pattern)}  # fmt: skip
        self.assertIn("libmuster_device.bc", built)
        self.assertLessEqual(built, {path.name for path in files(self.prefix)})

    def test_nothing_leads_back_to_the_checkout_or_the_build(self):
        nccl = str(NCCL_ROOT)  # which may lie within the checkout
        for path in files(self.prefix):
            if path.suffix in (".cmake", ".pc"):
                text = (self.prefix / path).read_text().replace(nccl, "")
            elif ".so" in path.suffixes:
                text = run("readelf", "-d", self.prefix / path)
            else:
                continue
            for place in (SOURCE, BUILD, self.folder / "first"):
                self.assertNotIn(str(place), text, path)

    def test_find_package(self):
        check_cmake_consumer(self.folder, f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_pkg_config(self):
        check_pkg_config_consumer(self.folder, self.prefix)

    def test_the_archive_holds_the_same_files(self):
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder / "pack")
        (archive,) = (self.folder / "pack").glob("muster-*.tar.gz")
        with tarfile.open(archive) as contents:
            packed = {Path(*Path(item.name).parts[1:]) for item in contents if not item.isdir()}
        self.assertEqual(packed, files(self.prefix))
