"""Compiles the benchmark's Python kernels, and writes their cubins as C arrays."""

import argparse
from pathlib import Path

import numba_kernel
import triton_kernel
from ahead_of_time import compile_cute, compile_numba, compile_triton
from numba.cuda import types

WARPS = (1, 4, 16)


def cute_cubin(checked: bool, architecture: int, threads: int) -> bytes:
    import cute_kernel
    from cutlass import Int32, Uint64

    signature = [Uint64, [Int32], [Int32], [Int32], Int32]
    return compile_cute(cute_kernel.make_kernel(checked), signature, architecture, threads).cubin


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", type=int, nargs="+", required=True, help="such as 90")
    parser.add_argument("--output", type=Path, required=True, help="the C++ file to write")
    parser.add_argument("--cute", action="store_true", help="the CuTe DSL's too")
    arguments = parser.parse_args()

    words = types.CPointer(types.uint32)
    rows = []
    for architecture in arguments.architectures:
        for checked in (False, True):
            signature = (types.uint64, words, words, words, types.int32)
            numba = compile_numba(numba_kernel.make_kernel(checked), signature, architecture)
            rows.append(("Numba", architecture, 0, checked, numba.cubin))
            for warps in WARPS:
                parameters = ["i64", "*i32", "*i32", "*i32", "i32", checked]
                triton = compile_triton(
                    triton_kernel.meet, parameters, architecture, num_warps=warps
                )
                rows.append(("Triton", architecture, 32 * warps, checked, triton.cubin))
                if arguments.cute:
                    cute = cute_cubin(checked, architecture, 32 * warps)
                    rows.append(("CuTe", architecture, 32 * warps, checked, cute))

    lines = ['#include "cubins.hpp"']
    for number, (*_, cubin) in enumerate(rows):
        lines.append(f"alignas(8) const unsigned char c{number}[]{{{','.join(map(str, cubin))}}};")
    lines.append("const std::vector<muster::bench::Cubin> muster::bench::python_cubins{")
    for number, (language, architecture, threads, checked, _) in enumerate(rows):
        lines.append(
            f'{{"{language}", {architecture}, {threads}, {str(checked).lower()}, c{number}}},'
        )
    arguments.output.write_text("\n".join([*lines, "};\n"]))


if __name__ == "__main__":
    main()
