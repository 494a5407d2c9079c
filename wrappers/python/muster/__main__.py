"""The command line: python -m muster."""

import argparse
import os
import sys

from muster import _doctor
from muster._errors import Error
from muster._files import install_prefix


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
    arguments = parser.parse_args()

    if arguments.command == "prefix":
        try:
            print(install_prefix())
        except Error as error:
            sys.exit(str(error))
        return
    if not 0 < arguments.timeout < 1e6:
        doctor.error("--timeout must be above 0 and below a million")
    if not _doctor.examine(
        mpi=arguments.mpi, transport=arguments.transport, timeout=arguments.timeout
    ):
        os._exit(1)  # a rank may be stuck inside NCCL, where an orderly exit would wait for it


if __name__ == "__main__":
    main()
