"""test_macros.py NVCC FLAG...: the headers leave none of their own macros in a user's code."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = sys.argv[1:]
HEADERS = [*(ROOT / "include/muster").glob("*.*"), ROOT / "wrappers/c/muster_device.h"]
PUBLIC = re.compile(
    r"""MUSTER_(
        MUSTER_H | CONSTANTS_H | DEVICE_H | API | DEVICE_API | DEVICE_LAYOUT | \w+_INITIALIZER
        | DECLARED_TEAM | DECLARED_HIERARCHY | NO_TIMEOUT | CHECKED
        | MAILBOX_BYTES | PACKETS_BYTES | FLAG_SET_BYTES
    )""",
    re.VERBOSE,
)
MODES = {"host": ["-x", "c++"], "kernel": ["-x", "cu", "-arch=sm_90", "-DMUSTER_CHECKED"]}


def private_macros(header, flags):
    command = [*COMPILER, *flags, "-std=c++17", "-E", "-Xcompiler=-dM,-w", header]
    defined = re.findall(r"#define (MUSTER_\w+)", subprocess.check_output(command, text=True))
    return sorted(name for name in defined if not PUBLIC.fullmatch(name))


class Macros(unittest.TestCase):
    def test_no_public_header_leaves_a_private_macro(self):
        self.assertIn("muster.cuh", [header.name for header in HEADERS])
        for header in HEADERS:
            for mode, flags in MODES.items():
                if mode == "host" and header.suffix == ".cuh":
                    continue
                with self.subTest(header=header.name, mode=mode):
                    self.assertEqual(private_macros(header, flags), [])

    def test_a_private_macro_would_be_seen(self):
        prologue = ROOT / "include/muster/detail/prologue.hpp"
        self.assertIn("MUSTER_DEVICE", private_macros(prologue, MODES["kernel"]))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
