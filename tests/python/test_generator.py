"""scripts/bindings: what it wrote is up to date, and it follows a change to a header."""

import ctypes
import runpy
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEVICE = "wrappers/c/muster_device.h"
HOST = "include/muster/muster.h"
ALL_REDUCE = "collectives/include/muster/all_reduce.h"
CONSTANTS = "include/muster/constants.h"
PYTHON = "wrappers/python/muster/_generated"
RUST = "wrappers/rust/src/sys.rs"


def generate(*arguments):
    command = [sys.executable, "-B", ROOT / "scripts/bindings", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


class Committed(unittest.TestCase):
    def test_the_generated_files_are_up_to_date(self):
        result = generate("--check")
        self.assertEqual(result.returncode, 0, result.stderr)


class Changed(unittest.TestCase):
    def setUp(self):
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        shutil.copytree(ROOT / PYTHON, self.root / PYTHON)
        for name in (DEVICE, HOST, ALL_REDUCE, CONSTANTS, RUST):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.root / name)

    def insert(self, header, text, before="#ifdef __cplusplus\n}"):
        path = self.root / header
        path.write_text(path.read_text().replace(before, f"{text}\n{before}", 1))

    def regenerate(self):
        self.assertIn("out of date", generate("--check", "--root", self.root).stderr)
        result = generate("--root", self.root)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_a_device_function_reaches_python_and_rust(self):
        self.insert(
            DEVICE, "MUSTER_DEVICE_API void\nmuster_new(muster_coop_t a /* ) */, int32_t type);"
        )
        self.regenerate()
        table = runpy.run_path(str(self.root / PYTHON / "device.py"))["FUNCTIONS"]
        self.assertEqual(table["muster_new"], (None, {"a": "uint64", "type": "int32"}))
        self.assertIn(
            "pub fn muster_new(a: muster_coop_t, r#type: i32);", (self.root / RUST).read_text()
        )

    def test_a_status_code_reaches_python_and_rust(self):
        added = "MUSTER_STATUS_ODD = 1 << 6 | 010, MUSTER_STATUS_ODDER,"
        self.insert(CONSTANTS, added, before="MUSTER_STATUS_ABORTED = ")
        self.regenerate()
        python = (self.root / PYTHON / "constants.py").read_text()
        self.assertIn("MUSTER_STATUS_ODDER = 73\n", python)
        self.assertIn("    ODDER = MUSTER_STATUS_ODDER\n", python)
        self.assertIn("MUSTER_STATUS_ODDER: i32 = 73;", (self.root / RUST).read_text())

    def test_a_struct_reaches_ctypes_with_its_defaults(self):
        self.insert(
            HOST,
            """typedef struct muster_new_t {
                 size_t struct_size;
                 char name[MUSTER_MAX_FLAG_RANGES];
                 const char* text;
                 muster_flags_t flags;
                 double seconds;
               } muster_new_t;
               #define MUSTER_NEW_INITIALIZER {sizeof(muster_new_t), {0}, NULL, {NULL, 0}, -1.5}
               MUSTER_API muster_result_t muster_new(const muster_new_t* a, int32_t b[2]);""",
        )
        self.regenerate()
        host = runpy.run_path(str(self.root / PYTHON / "host.py"))
        new = host["muster_new_initializer"]()
        self.assertEqual((new.struct_size, new.text, new.seconds), (168, None, -1.5))
        self.assertEqual(
            host["CHECKED"]["muster_new"], [ctypes.POINTER(type(new)), ctypes.c_void_p]
        )

    def test_each_library_gets_only_its_own_functions(self):
        self.insert(ALL_REDUCE, "MUSTER_API muster_result_t muster_new(muster_op_t op);")
        self.regenerate()
        host, all_reduce = (
            runpy.run_path(str(self.root / PYTHON / name))["CHECKED"]
            for name in ("host.py", "all_reduce.py")
        )
        self.assertEqual(all_reduce["muster_new"], [ctypes.c_int])
        self.assertFalse(host.keys() & all_reduce.keys())

    def test_what_has_no_translation_is_named(self):
        for header, text, message in [
            (DEVICE, "void muster_new(uint32_t* word);", "word of muster_new is not a plain"),
            (HOST, "typedef struct { int odd : 3; } muster_new_t;", r"muster.h:\d+.*odd : 3"),
            (HOST, "void muster_new(long double x);", "a header uses long double"),
            (HOST, "void muster_new(unknown_t x);", r"^bindings: .*muster.h:\d+"),
        ]:
            with self.subTest(text):
                self.insert(header, text)
                result = generate("--root", self.root)
                shutil.copy(ROOT / header, self.root / header)
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, message)


if __name__ == "__main__":
    unittest.main()
