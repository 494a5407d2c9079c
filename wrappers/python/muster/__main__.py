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
from muster._thorough import command as thorough


def _add_doctor_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mpi", action="store_true", help="try the ranks that mpirun started, not this host's GPUs"
    )
    parser.add_argument("--transport", action="store_true", help="use Muster's transport plugin")
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="for the trial (default: 60, or with --thorough 280)",
    )
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="check and time every primitive, on the ranks of mpirun or torchrun, or else on this "
        "host's GPUs, and write a report",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="for that report (default: muster-doctor.json)"
    )
    parser.add_argument(
        "--check-seconds",
        type=float,
        metavar="SECONDS",
        help="how long each of those checks runs, if there is time (default: 1)",
    )


def _examine(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> bool:
    mpi, transport, seconds = arguments.mpi, arguments.transport, arguments.check_seconds
    if not arguments.thorough:
        if arguments.output is not None or seconds is not None:
            parser.error("--output and --check-seconds need --thorough")
        return _doctor.examine(mpi=mpi, transport=transport, timeout=arguments.timeout or 60)
    if seconds is not None and not 0 < seconds <= 10:
        parser.error("--check-seconds must be above 0, and at most 10")
    try:
        return thorough.examine(
            mpi=mpi,
            transport=transport,
            timeout=arguments.timeout or 280,
            output=arguments.output or Path("muster-doctor.json"),
            check_seconds=seconds or 1,
        )
    except Error as error:
        print(f"muster: {error}", file=sys.stderr, flush=True)
        return False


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
    _add_doctor_options(commands.add_parser("doctor", help="check this system, and try a barrier"))
    _add_report_options(commands.add_parser("report", help="say who holds a job up, and where"))
    arguments = parser.parse_args()

    if arguments.command == "prefix":
        try:
            print(install_prefix())
        except Error as error:
            sys.exit(str(error))
        return
    command = commands.choices[arguments.command]
    if arguments.timeout is not None and not 0 < arguments.timeout < 1e6:
        command.error("--timeout must be above 0 and below a million")
    if arguments.command == "report":
        _report(arguments)
    elif not _examine(command, arguments):
        os._exit(1)  # a rank may be stuck inside NCCL, where an orderly exit would wait for it


if __name__ == "__main__":
    main()
