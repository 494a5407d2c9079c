"""Compiles the manual's Rust snippets for the GPU, each as a module of a crate that uses Muster."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from manual import ROOT, write_snippets

MANIFEST = f"""
[package]
name = "snippets"
edition = "2024"

[lib]
path = "lib.rs"

[dependencies]
muster = {{ path = '{ROOT / "wrappers/rust"}' }}
"""
PREAMBLE = "#![no_std]\n#![deny(warnings)]\n#![allow(dead_code)]\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("cargo", "rustc", "sysroot"):
        parser.add_argument(f"--{option}", required=option != "sysroot")
    arguments = parser.parse_args()
    environment = os.environ | {"RUSTC": arguments.rustc}
    if arguments.sysroot:
        environment["CARGO_ENCODED_RUSTFLAGS"] = f"--sysroot={arguments.sysroot}"

    with tempfile.TemporaryDirectory() as folder:
        modules = [f"mod {path.stem};\n" for path in write_snippets("rust", folder, ".rs")]
        Path(folder, "lib.rs").write_text(PREAMBLE + "".join(modules))
        Path(folder, "Cargo.toml").write_text(MANIFEST)
        command = [arguments.cargo, "build", "--offline", "--target=nvptx64-nvidia-cuda"]
        sys.exit(subprocess.call(command, cwd=folder, env=environment))


if __name__ == "__main__":
    main()
