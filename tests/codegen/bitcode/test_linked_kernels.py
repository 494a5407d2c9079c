import argparse
import re
import subprocess
import unittest
from pathlib import Path

from exports import DECLARATIONS
from ptx import read_resources

ARCHITECTURES = (80, 90, 100)
STYLES = ("cta", "warp", "split", "timed")


def ptx(stem, architecture):
    return (ARGUMENTS.folder / f"{stem}.{architecture}.ptx").read_text()


def kernels(text):
    return dict(re.findall(r"\.entry (\w+)\((.*?)^}", text, re.DOTALL | re.MULTILINE))


def resources(stem, architecture, *options):
    path = ARGUMENTS.folder / f"{stem}.{architecture}.ptx"
    return read_resources(ARGUMENTS.ptxas, path, architecture, *options)


class Library(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.declared = DECLARATIONS
        cls.text = ARGUMENTS.library.with_suffix(".ll").read_text()

    def test_defines_exactly_what_the_header_declares_with_integers_only(self):
        exported = re.findall(
            r"^define (?!internal)[^@]*?(\w+) @(\w+)\((.*?)\) [^()]*{", self.text, re.MULTILINE
        )
        self.assertEqual({name for _, name, _ in exported}, set(self.declared))
        for result, name, parameters in exported:
            types = [result, *(part.split()[0] for part in parameters.split(",") if part)]
            self.assertLessEqual(set(types), {"void", "i32", "i64"}, name)
            self.assertEqual(len(types) - 1, len(self.declared[name][1]), name)

    def test_has_no_mutable_global_and_imposes_nothing_on_a_module(self):
        self.assertEqual(re.findall(r"^@\S+ = [^\n]*?\bglobal\b", self.text, re.MULTILINE), [])
        self.assertNotIn("!llvm.module.flags", self.text)
        self.assertNotIn("target-cpu", self.text)

    def test_has_no_session_code_out_of_line(self):
        self.assertEqual(
            re.findall(r"^define internal .*muster(3abi|6detail)", self.text, re.MULTILINE), []
        )

    def test_a_caller_of_every_export_leaves_nothing_unresolved(self):
        for architecture in ARCHITECTURES:
            text = ptx("every_export", architecture)
            self.assertEqual(set(kernels(text)), {f"call_{name}" for name in self.declared})
            self.assertNotIn(".extern", text)

    def test_sm_90_instructions_appear_from_sm_90_on(self):
        for architecture in ARCHITECTURES:
            linked = kernels(ptx("every_export", architecture))
            for name, instruction in [
                ("muster_launch_dependents", "griddepcontrol.launch_dependents"),
                ("muster_wait_for_dependencies", "griddepcontrol.wait"),
                ("muster_lsa_sync", "multimem.red"),
            ]:
                self.assertEqual(instruction in linked[f"call_{name}"], architecture >= 90, name)

    def test_an_optimiser_without_a_target_stops_the_assembler(self):
        module = ARGUMENTS.folder / "lsa_kernels.90.kernel.bc"
        link = [ARGUMENTS.llvm / "llvm-link", "--only-needed", module, ARGUMENTS.library]
        optimise = [ARGUMENTS.llvm / "opt", "-O2", "-S"]
        text = subprocess.check_output(optimise, input=subprocess.check_output(link))
        self.assertIn(b"muster_needs_mcpu", text)


def surcharge(architecture):
    """The registers that sm_80 may take beyond the others, which it needs for statistics."""
    return 8 if architecture == 80 else 0


class LsaBarrier(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.used = {
            (stem, architecture): resources(stem, architecture)
            for stem in ("templates", "lsa_kernels")
            for architecture in ARCHITECTURES
        }
        print(*cls.used.items(), sep="\n")

    def most_added_registers(self, source):
        return max(
            used[style][1] - used["baseline"][1] - surcharge(architecture)
            for (stem, architecture), used in self.used.items()
            if stem == source
            for style in STYLES
        )

    def test_has_no_call_and_no_stack(self):
        for build, used in self.used.items():
            self.assertNotRegex(ptx(*build), r"\bcall\b|\.local\b", build)
            self.assertEqual({stack for stack, _ in used.values()}, {0}, build)

    def test_fits_in_its_registers_with_no_spill(self):
        for build, used in self.used.items():
            allocated = -(-used["baseline"][1] // 8) * 8  # a thread gets them in eights
            # With statistics, the bitcode spills 8 bytes under a limit of 48 before sm_100.
            limit = allocated + (40 if build[0] == "lsa_kernels" and build[1] < 100 else 32)
            limited = resources(*build, f"--maxrregcount={limit}")
            for style in STYLES:
                stack, registers = limited[style]
                self.assertEqual(stack, 0, (build, style))
                self.assertLessEqual(registers, limit, (build, style))

    def test_takes_a_bounded_number_where_ptxas_has_no_limit(self):
        self.assertLessEqual(self.most_added_registers("templates"), 34)
        self.assertLessEqual(self.most_added_registers("lsa_kernels"), 34)

    def test_a_loop_of_syncs_through_the_bitcode_loads_no_address_again(self):
        for architecture in ARCHITECTURES:
            body = kernels(ptx("lsa_kernels", architecture))["cta"]
            fast_path = re.search(
                r"fence\.acq_rel\.sys.*?bar(rier)?\.(cta\.)?red", body, re.DOTALL
            )[0]
            self.assertNotIn("ld.global.nc", fast_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option in ("folder", "library", "ptxas", "llvm"):
        parser.add_argument(f"--{option}", type=Path, required=True)
    ARGUMENTS = parser.parse_args()
    unittest.main(argv=[parser.prog])
