"""Runs examples/13_slow_rank on 8 ranks, and checks the report: slow_rank.py PROGRAM."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

LAUNCH = Path(__file__).parents[2] / "scripts/launch"


def report_on(*command):
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"MUSTER_STATISTICS_FOLDER": folder}
        if status := subprocess.call([LAUNCH, "-n", "8", *command], env=settings, timeout=200):
            sys.exit(status)
        report = [sys.executable, "-m", "muster", "report", folder]
        text = subprocess.check_output(report, text=True)
    print(text)
    return text, [line for line in text.splitlines() if "holds the job up" in line]


text, accusations = report_on(sys.argv[1])
assert accusations == ['Rank 5 holds the job up in hierarchical barrier "experts".']
text, accusations = report_on(sys.argv[1], "even")
assert accusations == []
assert "No rank keeps coming late." in text
