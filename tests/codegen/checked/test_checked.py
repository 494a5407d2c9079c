"""test_checked.py PTX_FOLDER LIBRARY_FOLDER OPT: which calls of which build hold the checks."""

import re
import runpy
import subprocess
import sys
import unittest
from pathlib import Path

PTX, LIBRARIES, OPT = map(Path, sys.argv[1:])
TABLE = Path(__file__).resolve().parents[3] / "wrappers/python/muster/_generated/device.py"
TAKES = {name: set(taken) for name, (_, taken) in runpy.run_path(str(TABLE))["FUNCTIONS"].items()}


def constant(name):
    return int(re.search(rf"\b{name} = (\d+);", (PTX / "checked.ptx").read_text())[1])


# A check shows by a number that nothing else needs. An optimiser may shift the signature.
READS_CLOSED = re.compile(rf"\b{constant('closed_offset')}\b")
READS_MARK = re.compile(rf"\b({constant('mark_signature')}|{constant('mark_signature') << 32})\b")


def kernels(build):
    text = (PTX / f"{build}.ptx").read_text()
    return dict(re.findall(r"\.entry (\w+)\((.*?)(?=\.entry|\Z)", text, re.DOTALL))


def functions(library):
    text = subprocess.check_output([OPT, "-S", LIBRARIES / library], text=True)
    return dict(re.findall(r"^define [^@]*@(muster_\w+)(.*?)^}", text, re.DOTALL | re.MULTILINE))


def holding(pattern, bodies):
    return {name for name, body in bodies.items() if pattern.search(body)}


class Templates(unittest.TestCase):
    def test_a_checked_call_looks_at_all_that_it_takes(self):
        bodies = kernels("checked")
        self.assertIn("comm_buffer_put", bodies)
        self.assertEqual(holding(READS_MARK, bodies), {n for n in bodies if "buffer_" in n})
        self.assertEqual(holding(READS_CLOSED, bodies), {n for n in bodies if "comm_" in n})

    def test_an_unchecked_call_looks_at_nothing(self):
        bodies = kernels("unchecked")
        self.assertEqual(bodies.keys(), kernels("checked").keys())
        self.assertEqual(holding(READS_CLOSED, bodies) | holding(READS_MARK, bodies), set())

    def test_an_unchecked_address_takes_no_load(self):
        self.assertEqual(kernels("unchecked")["buffer_peer"].count("ld.global"), 1)


class Bitcode(unittest.TestCase):
    def test_a_checked_call_looks_at_all_that_it_takes(self):
        bodies = functions("libmuster_device_checked.bc")
        self.assertEqual(bodies.keys(), TAKES.keys())
        with_window = {name for name, taken in TAKES.items() if taken & {"window", "source"}}
        self.assertEqual(holding(READS_MARK, bodies), with_window)
        acting = {n for n, taken in TAKES.items() if "comm" in taken and taken & {"coop", "index"}}
        # Opening a grid barrier reads none of its state.
        self.assertEqual(acting - holding(READS_CLOSED, bodies), {"muster_grid_open"})

    def test_an_unchecked_call_looks_at_nothing(self):
        bodies = functions("libmuster_device.bc")
        self.assertEqual(bodies.keys(), TAKES.keys())
        self.assertEqual(holding(READS_CLOSED, bodies) | holding(READS_MARK, bodies), set())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
