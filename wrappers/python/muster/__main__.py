"""The command line: python -m muster."""

import argparse
import gc
import io
import os
import sys
from pathlib import Path

from muster import _doctor
from muster._analysis import words
from muster._analysis.command import ReportError, report
from muster._errors import Error
from muster._files import install_prefix


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the ranks' files are")
    parser.add_argument("--request", action="store_true", help="have running ranks write first")
    parser.add_argument(
        "--timeout", type=float, default=10, metavar="SECONDS", help="for --request (default: 10)"
    )
    parser.add_argument(
        "--comm", default="", metavar="ID", help="a communicator's id, or its start"
    )
    parser.add_argument("--svg", type=Path, metavar="FILE", help="draw who waits for whom")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="export long waits for Perfetto")


def _report(arguments: argparse.Namespace) -> None:
    gc.disable()  # it would walk a large job's millions of objects again and again
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        for line in report(
            arguments.folder,
            comm=arguments.comm,
            request_seconds=arguments.timeout if arguments.request else None,
            picture=arguments.svg,
            trace=arguments.trace,
        ):
            print(line, flush=True)
    except BrokenPipeError:
        os._exit(1)  # an orderly exit would flush the closed pipe again
    except (OSError, ReportError) as error:
        sys.exit(f"muster: {words.printable(str(error), 1000)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m muster")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("prefix", help="print the folder of the libraries, for CMAKE_PREFIX_PATH")
    doctor = commands.add_parser("doctor", help="check this system, and try a barrier")
    doctor.add_argument(
        "--mpi", action="store_true", help="try the ranks that mpirun started, not this host's GPUs"
    )
    doctor.add_argument("--transport", action="store_true", help="use Muster's transport plugin")
    doctor.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for the trial (default: 60)"
    )
    _add_report_options(commands.add_parser("report", help="say who holds a job up, and where"))
    arguments = parser.parse_args()

    if arguments.command == "prefix":
        try:
            print(install_prefix())
        except Error as error:
            sys.exit(str(error))
        return
    if not 0 < arguments.timeout < 1e6:
        commands.choices[arguments.command].error("--timeout must be above 0 and below a million")
    if arguments.command == "report":
        _report(arguments)
    elif not _doctor.examine(
        mpi=arguments.mpi, transport=arguments.transport, timeout=arguments.timeout
    ):
        os._exit(1)  # a rank may be stuck inside NCCL, where an orderly exit would wait for it


if __name__ == "__main__":
    main()
