"""Type-checks the manual's Python snippets against the package."""

import argparse
import subprocess
import sys
import tempfile

from manual import ROOT, write_snippets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mypy", required=True)
    mypy = parser.parse_args().mypy
    with tempfile.TemporaryDirectory() as folder:
        # The project's settings, except that a snippet need not annotate its functions.
        lenient = ["--allow-untyped-defs", "--allow-untyped-calls", f"--cache-dir={folder}/cache"]
        paths = write_snippets("python", folder, ".py")
        sys.exit(subprocess.call([mypy, *lenient, *paths], cwd=ROOT))


if __name__ == "__main__":
    main()
