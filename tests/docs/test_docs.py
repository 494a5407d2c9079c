"""The manual's snippets compile, its links lead somewhere, and its tables match the benchmarks."""

import argparse
import ast
import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from manual import PAGES, ROOT, count_words, snippets

MOST_WORDS = 11_000
FOLDERS = ["include", "wrappers/c", "collectives/include"]
STEP = (
    "(arrive|wait|sync|put|get|signal|flush|send|receive|exchange|raise_flag|wait_flag|wait_until"
    "|check_peers)(_signal|_tagged)?"
)
# A statement that is only a call, or a C session whose status the next statement does not test.
# NCCL's sessions, which take a coop, have no status.
DROPPED = re.compile(
    rf"(?m)((?<!=\n)^|[;{{}}]) *([\w:]+(\(.*\))?\.|muster::|muster_(\w+_)?){STEP}\((?!ncclCoop)"
    rf"|=\s*muster_(\w+_)?{STEP}\([^;]*;(?!\s*if \(muster_session_status)"
)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


class Docs(unittest.TestCase):
    def compile(self, command, suffix, text):
        includes = [f"-I{ROOT / folder}" for folder in FOLDERS]
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, f"snippet{suffix}")
            source.write_text(text)
            result = subprocess.run(
                [*command, *includes, source], cwd=folder, capture_output=True, text=True
            )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_cuda_snippets_compile(self):
        includes = {"#include <muster/muster.cuh>"}
        bodies = []
        for number, (page, line, text) in enumerate(snippets("cuda", "cpp")):
            includes.update(re.findall(r"^#include [<\"].*[>\"]", text, re.MULTILINE))
            body = re.sub(r"^#include .*", "", text, flags=re.MULTILINE)
            bodies.append(f'namespace snippet{number} {{\n#line {line} "{page}"\n{body}}}\n')
        self.assertTrue(bodies)
        # The snippets call functions that they only declare, so this stops before linking.
        command = [
            ARGUMENTS.nvcc,
            "-std=c++20",
            "-arch=sm_90",
            "-rdc=true",
            "-cuda",
            f"-I{ARGUMENTS.nccl}",
        ]
        command += [f"-DNCCL_GIN_{name}_ENABLE=0" for name in ("GDAKI", "GPI", "EFA_GDA")]
        self.compile(command, ".cu", "\n".join([*sorted(includes), *bodies]))

    def test_c_snippets_compile(self):
        command = [
            ARGUMENTS.clang,
            "--target=nvptx64-nvidia-cuda",
            "-march=sm_90",
            "-ffreestanding",
            "-nogpulib",
            "-std=c99",
            "-Werror",
            "-fsyntax-only",
        ]
        for page, line, text in snippets("c"):
            self.compile(command, ".c", f'#line {line} "{page}"\n{text}')

    def test_python_and_shell_snippets_parse(self):
        for page, line, text in snippets("python"):
            ast.parse("\n" * (line - 1) + text, page)
        for page, _, text in snippets("sh"):
            self.assertEqual(
                subprocess.run(["bash", "-n"], input=text, text=True).returncode, 0, page
            )

    def test_python_kernels_drop_no_status_and_their_hosts_check_it(self):
        programs = [(page, text) for page, _, text in snippets("python")]
        programs += [(path, path.read_text()) for path in (ROOT / "examples").rglob("*.py")]
        step = r"\w*barrier\.(arrive|wait|sync)\("
        programs = [(path, text) for path, text in programs if re.search(step, text)]
        self.assertTrue(programs)
        for path, text in programs:
            self.assertNotRegex(text, rf"(?m)^\s*{step}", path)
            # Each step but the last decides whether to go on. The last is reported.
            *between, last = re.split(step, text)[2::2]
            for code in between:
                self.assertIn(".ok()", code, path)
            self.assertRegex(last, r"(?s)\.bits\(\).*\.check\(\)", path)

    def test_c_and_cuda_kernels_drop_no_status(self):
        programs = [(page, text) for page, _, text in snippets("c", "cpp", "cuda")]
        sources = (ROOT / "examples").rglob("*.c*")
        programs += [(path, path.read_text()) for path in sources if path.is_file()]
        for path, text in programs:
            self.assertIsNone(DROPPED.search(text), path)
        for dropped in (
            "a.arrive();",
            "muster::Barrier(Cta{}, c, 0).sync();",
            "s = muster_wait();",
        ):
            self.assertRegex(f"{{ {dropped} }}", DROPPED)

    def test_links_lead_somewhere(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page}: {path}")
                if anchor:
                    self.assertIn(anchor, anchors(target), page)

    def test_the_readme_leads_to_every_page_and_the_manual_to_every_header(self):
        readme, *pages = PAGES
        for page in pages:
            self.assertIn(f"(docs/{page.name})", readme.read_text())
        manual = "".join(page.read_text() for page in pages)
        for folder in ("include/muster", "collectives/include/muster"):
            for header in (ROOT / folder).glob("*.*"):
                if header.name not in ("muster.cuh", "constants.h"):  # included by the others
                    self.assertTrue(f"(../{folder}/{header.name})" in manual, header)

    def test_pages_that_the_code_names_exist(self):
        folders = "benchmarks cmake collectives examples include plugin scripts tests wrappers"
        for folder in folders.split():
            for path in filter(Path.is_file, (ROOT / folder).rglob("*")):
                for name in re.findall(rb"\bdocs/[\w-]+\.md", path.read_bytes()):
                    self.assertTrue((ROOT / name.decode()).exists(), f"{path}: {name}")

    def test_the_manual_is_short(self):
        table = "| a | b c |\n|---|---|\n| d | |\n"
        self.assertEqual(count_words(f"One two.\n{table}"), 6)
        self.assertEqual(count_words(f"<!-- headlines -->\n{table}<!-- end -->\n"), 6)
        counts = {page.name: count_words(page.read_text()) for page in PAGES}
        self.assertLessEqual(sum(counts.values()), MOST_WORDS, counts)

    def test_the_method_names_the_card_and_nccl_of_the_report(self):
        text = " ".join((ROOT / "docs/performance.md").read_text().split())
        card, nccl = re.search(r"one run on an (.*?), .*? with NCCL (\S+)", text).groups()
        for run in json.loads((ROOT / "docs/benchmarks.json").read_text()):
            self.assertIn(card, run["card"])
            self.assertEqual(nccl, run["versions"]["nccl"])

    def test_tables_hold_the_figures_of_the_report(self):
        self.assertEqual(subprocess.call([sys.executable, ROOT / "scripts/plot", "--check"]), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option in ("nvcc", "clang", "nccl"):
        parser.add_argument(f"--{option}", required=True)
    ARGUMENTS = parser.parse_args()
    unittest.main(argv=[parser.prog])
