"""Removes the paths that a kernel cannot take, once a field of its communicator is known."""

import re
from collections import defaultdict
from functools import cache, reduce
from typing import NamedTuple

from ptx import Instruction, Kernel

ALL = 2**64 - 1
# Offsets in detail::Attachment, which MUSTER_DEVICE_LAYOUT fixes.
GIN_CONTEXTS = (16,)
NOTICE_ADDRESS = (296, 300)
MULTICAST_ADDRESSES = (72, 76, 240, 244)  # by halves: the LSA team's, and the world's inner team's

# The templates take the communicator by value, and the C ABI reads it as a constant.
FIELD = re.compile(r"ld\.(?:param|global\.nc)\S+ .*\[(?:%\w+|\w+_param_0)\+(\d+)\]")


class Bits(NamedTuple):
    """The bits of a value that are certainly 0, and those that are certainly 1."""

    zeros: int = 0
    ones: int = 0

    @classmethod
    def of(cls, value: int) -> "Bits":
        return cls(~value & ALL, value & ALL)

    def either(self, other: "Bits") -> "Bits":
        return Bits(self.zeros & other.zeros, self.ones & other.ones)

    def narrowed(self, width: int) -> "Bits":
        mask = 2**width - 1
        return Bits(self.zeros | ALL & ~mask, self.ones & mask)

    def value(self) -> int | None:
        return self.ones if self.zeros | self.ones == ALL else None


def compare(relation: str, a: Bits, b: Bits) -> Bits:
    differ = bool(a.zeros & b.ones | a.ones & b.zeros)
    if relation not in ("eq", "ne") or not (differ or (a == b and a.value() is not None)):
        return Bits()
    return Bits.of(differ == (relation == "ne"))


@cache
def evaluate(opcode: str, *inputs: Bits) -> Bits:
    name, *suffixes = opcode.split(".")
    widths = [
        1 if s == "pred" else int(s[1:]) for s in suffixes if re.fullmatch(r"[bus]\d+|pred", s)
    ]
    if not widths or not inputs:
        return Bits()
    width = widths[-1]
    a, b, c = (bits.narrowed(width) for bits in [*inputs, Bits(), Bits()][:3])
    signed = any(re.fullmatch(r"s\d+", suffix) for suffix in suffixes)
    shift = b.value()
    result = Bits()
    pins = name == "prmt" and c.value() == 0x3210  # as ptx.cuh does
    if (name == "mov" and len(inputs) == 1) or (name == "cvt" and not signed) or pins:
        result = a
    elif name == "brev":
        result = Bits(*(int(f"{bits % 2**width:0{width}b}"[::-1], 2) for bits in a))
    elif name == "mul" and 0 in (a.value(), b.value()) and "lo" in suffixes:
        result = Bits.of(0)
    elif name == "not":
        result = Bits(a.ones, a.zeros)
    elif name == "and":
        result = Bits(a.zeros | b.zeros, a.ones & b.ones)
    elif name == "or":
        result = Bits(a.zeros & b.zeros, a.ones | b.ones)
    elif name == "xor":
        result = Bits(a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros)
    elif name == "shl" and shift is not None:
        result = Bits((a.zeros + 1 << shift) - 1 & ALL, a.ones << shift & ALL)
    elif name == "shr" and shift is not None and not signed:
        result = Bits(a.zeros >> shift, a.ones >> shift)
    elif name == "selp":
        result = {1: a, 0: b, None: a.either(b)}[c.narrowed(1).value()]
    elif name == "setp" and len(inputs) == 2:
        if suffixes[0] in ("lt", "le", "gt", "ge") and None not in (a.value(), b.value()):
            x, y = (bits.ones ^ signed << width - 1 for bits in (a, b))
            return Bits.of({"lt": x < y, "le": x <= y, "gt": x > y, "ge": x >= y}[suffixes[0]])
        return compare(suffixes[0], a, b).narrowed(1)
    return result.narrowed(widths[0])


@cache
def literal(operand: str) -> Bits:
    number = re.fullmatch(r"(-?(?:0x[\dA-Fa-f]+|\d+))U?", operand)
    return Bits.of(int(number[1], 0)) if number else Bits()


def written_by(instruction: Instruction) -> list[str]:
    if instruction.opcode.startswith(("ld.", "mov.")):  # which may write several
        return instruction.operands[:-1]
    return [instruction.result] if instruction.result.startswith("%") else []


def assume(kernel: Kernel, offsets: tuple[int, ...], value: int) -> Kernel:
    """Takes the words at these offsets of the communicator, the first parameter, to be `value`."""
    known: dict[str, Bits] = {}

    def read(operand: str) -> Bits:
        return known.get(operand) or literal(operand)

    def result(instruction: Instruction, register: str) -> Bits:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode.startswith("ld.") and (field := FIELD.fullmatch(str(instruction))):
            size = int(opcode[-2:].lstrip("bus")) // 8
            offset = int(field[1]) + size * operands.index(register)
            return Bits.of(value) if offset in offsets else Bits()
        return evaluate(opcode, *map(read, operands[1:]))

    while True:
        writers = defaultdict(list)
        for instruction in kernel.instructions:
            for register in written_by(instruction):
                writers[register].append(instruction)
        before = dict(known)
        for register, sources in writers.items():
            known[register] = reduce(Bits.either, (result(source, register) for source in sources))
        for instruction in kernel.instructions:
            guard = read(instruction.guard).narrowed(1).value()
            if instruction.opcode.startswith("bra") and guard is not None:
                taken, skipped = instruction.successors
                instruction.successors = [taken if guard == instruction.guard_value else skipped]
                instruction.guard = ""
        if not kernel.remove_unreachable() and known == before:
            return kernel
