"""FindNCCL.cmake finds the licence text of the NCCL that it chose, in mock packages."""

import json
import tempfile
import unittest
from pathlib import Path

from support import SOURCE, run

HEADER = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n#define NCCL_PATCH 7\n"
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(probe LANGUAGES NONE)
find_package(NCCL 2.30.7 REQUIRED)
file(WRITE ${PROJECT_BINARY_DIR}/found "${NCCL_LICENSE}")
"""


class NcclLicense(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name).resolve()

    def write(self, name, text="A stand-in"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    def find(self, prefix, *options):
        self.write("CMakeLists.txt", PROJECT)
        self.write(f"{prefix}/include/nccl.h", HEADER)
        self.write(f"{prefix}/lib/libnccl.so.2", "")
        places = (f"-DCMAKE_MODULE_PATH={SOURCE}/cmake", f"-DNCCL_ROOT={self.folder / prefix}")
        run("cmake", "-S", self.folder, "-B", self.folder / "build", *places, *options)
        return (self.folder / "build/found").read_text()

    def test_a_wheel(self):
        text = self.write("site/nvidia_nccl_cu13-2.30.7.dist-info/licenses/License.txt")
        self.assertEqual(self.find("site/nvidia/nccl"), text)

    def test_not_the_wheel_of_another_version(self):
        for version in ("2.28.9", "2.30.70"):
            self.write(f"site/nvidia_nccl_cu13-{version}.dist-info/licenses/License.txt")
        self.assertEqual(self.find("site/nvidia/nccl"), "")

    def test_conda(self):
        text = self.write("cache/nccl/info/licenses/LICENSE.txt")
        record = {"extracted_package_dir": str(self.folder / "cache/nccl")}
        self.write("env/conda-meta/nccl-2.30.7.1-h0_0.json", json.dumps(record))
        self.assertEqual(self.find("env"), text)

    def test_deb(self):
        text = self.write("usr/share/doc/libnccl-dev/copyright")
        self.assertEqual(self.find("usr"), text)

    def test_rpm(self):
        text = self.write("usr/share/doc/libnccl-devel/LICENSE.txt")
        self.assertEqual(self.find("usr"), text)

    def test_tar(self):
        text = self.write("nccl/LICENSE.txt", "A stand-in that names NVIDIA CORPORATION")
        self.assertEqual(self.find("nccl"), text)

    def test_not_the_licence_of_a_shared_prefix(self):
        self.write("env/LICENSE.txt", "Copyright 2026, Someone Else\n")
        self.write("env/conda-meta/nccl-2.30.7.1-h0_0.json", "{}")
        self.assertEqual(self.find("env"), "")

    def test_a_named_file_wins(self):
        self.write("usr/share/doc/libnccl2/copyright")
        text = self.write("terms")
        self.assertEqual(self.find("usr", f"-DNCCL_LICENSE={text}"), text)
