"""Reads PTX, and follows every path through a kernel."""

import re
import subprocess
import unittest
from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass, field

NEGATIONS = {"ne": "eq", "ge": "lt", "le": "gt"}
Fact = tuple[tuple[str, ...], bool]  # a condition, and whether it holds


@dataclass
class Instruction:
    opcode: str
    operands: list[str]
    guard: str = ""  # the predicate that it depends on
    guard_value: bool = True
    successors: list[int] = field(default_factory=list)  # a branch's target comes first

    @property
    def result(self):
        writes = self.operands and not self.opcode.startswith(("st.", "bra", "bar.sync", "mark"))
        return self.operands[0] if writes else ""

    @property
    def copies(self):
        """The constant or register that it moves to its result, if that is all it does."""
        moves = re.fullmatch(r"mov\.[bu]32", self.opcode) and not self.guard
        return self.operands[1] if moves else ""

    def __str__(self):
        return f"{self.opcode} {', '.join(self.operands)}"


@dataclass
class Choice:
    """A branch on whether a register holds a constant."""

    selector: str
    constant: str
    if_equal: bool

    def is_taken(self, value):
        return (value == self.constant) == self.if_equal


def read_kernels(text, *only):
    entry = r"\.entry (\w+)\(.*?^\{$(.*?)^\}$(?!\s*// end inline asm)"
    bodies = re.findall(entry, text, re.DOTALL | re.MULTILINE)
    return {name: Kernel(body) for name, body in bodies if name in only or not only}


def with_own_names(scope: re.Match[str]) -> str:
    """A block of inline PTX, whose labels and registers no longer clash with any other's."""
    text = scope[0]
    for label in re.findall(r"(?<![:\w])(\w+):(?!:)", text):
        text = re.sub(rf"\b{label}\b", f"${label}{scope.start()}", text)
    for register in re.findall(r"\.reg\s+\S+\s+(%\w+);", text):
        text = re.sub(rf"{register}\b", f"{register}_{scope.start()}", text)
    return text


def as_bookkeeping(statement: re.Match[str]) -> str:
    assert not re.search(r"acq|rel|fence|bar\.|barrier", statement[1]), statement[1]
    results = re.findall(r"(?:ld|atom|redux|and)\.\S+ (%\w+),", statement[1])
    return f"statistics {''.join(results)};"


class Kernel:
    """A comment such as `// mark: name` becomes the instruction `mark.name`.

    The statement that follows the mark `statistics` orders nothing, and keeps only its result.
    """

    def __init__(self, body):
        body = re.sub(r"// mark: statistics\s+(\{[^{}]*\}|[^;]*;)", as_bookkeeping, body)
        body = re.sub(r"// mark: (\w+)", r"mark.\1;", body)
        body = re.sub(r"\{\s*\.reg[^{}]*\}", with_own_names, re.sub(r"//.*", "", body))
        body = re.sub(r"[{}]", "", body)
        self.instructions = []
        labels = {}
        for statement in re.findall(r"\$\w+:|[^;\s][^;]*;", body):
            if statement.endswith(":"):
                labels[statement[:-1]] = len(self.instructions)
            elif not statement.startswith("."):
                parts = re.fullmatch(r"(?:@(!?)(\S+)\s+)?([^\s;]+)([^;]*);", statement)
                negated, guard, opcode, operands = parts.groups()
                operands = operands.replace(",", " ").split()
                self.instructions.append(Instruction(opcode, operands, guard or "", not negated))

        for position, instruction in enumerate(self.instructions):
            branches = instruction.opcode.startswith("bra")
            if branches:
                instruction.successors.append(labels[instruction.operands[0]])
            ends = branches or instruction.opcode in ("ret", "exit", "trap")
            if (instruction.guard or not ends) and position + 1 < len(self.instructions):
                instruction.successors.append(position + 1)
        self._conditions = self._repeated_conditions()

    def find(self, pattern):
        """The positions of the instructions whose opcode matches."""
        return {p for p, i in enumerate(self.instructions) if re.match(pattern, i.opcode)}

    def opcodes(self, pattern: str) -> set[str]:
        return {self.instructions[position].opcode for position in self.find(pattern)}

    def cut_at(self, pattern):
        """Ends all paths at the matching instructions. Returns what only they led to, in order."""
        for position in self.find(pattern):
            self.instructions[position].successors = []
        return self.remove_unreachable()

    def remove_unreachable(self) -> list[Instruction]:
        lost = sorted(self.find("(?!removed)") - self.reached_from({0}) - {0})
        removed = [self.instructions[position] for position in lost]
        for position in lost:
            self.instructions[position] = Instruction("removed", [])
        return removed

    def reached_from(self, positions: Set[int], avoiding: Set[int] = frozenset()) -> set[int]:
        """The positions that can be reached from one of `positions`."""
        found: set[int] = set()
        pending = list(positions)
        while pending:
            fresh = set(self.instructions[pending.pop()].successors) - found - avoiding
            found |= fresh
            pending += fresh
        return found

    def leading_to(self, positions, avoiding=frozenset()):
        """The positions from which one of `positions` can be reached."""
        predecessors = [[] for _ in self.instructions]
        for position, instruction in enumerate(self.instructions):
            for successor in instruction.successors:
                predecessors[successor].append(position)
        found, pending = set(), list(positions)
        while pending:
            fresh = set(predecessors[pending.pop()]) - found - avoiding
            found |= fresh
            pending += fresh
        return found

    def walk(self, start, state, step, forget_at):
        """Calls `state = step(state, position)` along every path from `start`.

        A path takes two branches on the same condition the same way, unless it has changed the
        condition or passed one of `forget_at` between them. It also follows its selectors.
        """
        known = {}  # what holds on every path that reaches a position in a state
        selectors, choices = self._selectors()
        pending = [(start, (state, frozenset()), frozenset())]
        while pending:
            position, state, facts = pending.pop()
            if (position, state) in known:
                if known[position, state] <= facts:
                    continue
                facts &= known[position, state]
            known[position, state] = facts
            instruction = self.instructions[position]
            values = dict(state[1])
            if instruction.result in selectors:
                source = instruction.copies
                value = source if source.isdigit() else values.get(source)
                values.pop(instruction.result, None)
                values |= {instruction.result: value} if value else {}
            state = step(state[0], position), frozenset(values.items())
            ways = instruction.successors
            if position in choices and (value := values.get(choices[position].selector)):
                ways = [ways[0 if choices[position].is_taken(value) else 1]]
            if position in forget_at:
                facts = frozenset()
            elif facts and instruction.result:
                facts = frozenset(fact for fact in facts if instruction.result not in fact[0])
            if position not in self._conditions or len(ways) < 2:
                pending += [(successor, state, facts) for successor in ways]
                continue
            for successor, learnt in zip(ways, self._conditions[position], strict=True):
                if not any((condition, not value) in facts for condition, value in learnt):
                    pending.append((successor, state, facts | learnt))

    def _selectors(self):
        """Clang sends a block's `break` and `return` through one exit, and tells them apart by a
        constant in a register. Gives such registers, and the branches that test them."""
        sources = defaultdict(set)
        for instruction in self.instructions:
            sources[instruction.result].add(instruction.copies)
        selectors, choices = set(), {}
        for position in self.find("bra"):
            test, branch = self.instructions[position - 1 : position + 1]
            if not re.fullmatch(r"setp\.(eq|ne)\.[sb]32", test.opcode) or test.guard:
                continue
            predicate, register, constant = test.operands
            selects = "" not in sources[register] and sum(map(str.isdigit, sources[register])) > 1
            if predicate == branch.guard and selects and constant.isdigit():
                if_equal = test.opcode.startswith("setp.eq") == branch.guard_value
                choices[position] = Choice(register, constant, if_equal)
                selectors |= {register} | sources[register]
        targets = {self.instructions[position].successors[0] for position in self.find("bra")}
        return selectors, {p: choice for p, choice in choices.items() if p not in targets}

    def _repeated_conditions(self):
        """For each branch, which shared conditions hold if it is taken, and which if not."""
        writes = Counter(instruction.result for instruction in self.instructions)
        rewritten = {register for register, count in writes.items() if count > 1}
        positions = {instruction.result: p for p, instruction in enumerate(self.instructions)}
        targets = {self.instructions[position].successors[0] for position in self.find("bra")}

        def implied(register: str, value: bool, branch: int) -> set[Fact]:
            """What follows at a branch from a register's being true, which is to say not 0."""
            facts: set[Fact] = {((register,), value)}
            if register in rewritten or register not in positions:
                return facts
            source = self.instructions[positions[register]]
            since = range(positions[register] + 1, branch + 1)
            straight = bool(since) and targets.isdisjoint(since)
            changed = {self.instructions[p].result for p in since} if straight else rewritten
            name, *suffixes = source.opcode.split(".")
            inputs = source.operands[1:]
            if (name == "or" and not value) or (name == "and" and value):
                for operand in set(inputs) - changed:
                    facts |= implied(operand, value, branch) if operand.startswith("%") else set()
            elif source.opcode == "not.pred" and changed.isdisjoint(inputs):
                facts |= implied(inputs[0], not value, branch)
            elif name == "setp" and changed.isdisjoint(inputs):
                # Compilers repeat a comparison under another name, with the same inputs.
                relation, *kind = suffixes
                holds = value ^ (relation in NEGATIONS)
                relation = NEGATIONS.get(relation, relation)
                facts.add(((relation, *kind, *inputs), holds))
                if relation == "eq" and inputs[1:] == ["0"]:
                    facts |= implied(inputs[0], not holds, branch)
            return facts

        conditions = {
            position: [
                implied(branch.guard, branch.guard_value == taken, position)
                for taken in (True, False)
            ]
            for position in self.find("bra")
            if (branch := self.instructions[position]).guard
        }
        uses = Counter(
            condition
            for taken, skipped in conditions.values()
            for condition in {condition for condition, _ in taken | skipped}
        )
        return {
            position: [{fact for fact in facts if uses[fact[0]] > 1} for facts in ways]
            for position, ways in conditions.items()
        }


class PathTest(unittest.TestCase):
    def assert_passes(self, kernel: Kernel, starts: Set[int], step: str, end: str) -> None:
        """Paths lead from all of `starts` to `end`, and each of them passes `step`."""
        self.assertTrue(starts)
        self.assertLessEqual(starts, kernel.leading_to(kernel.find(end)))
        self.assertFalse(starts & kernel.leading_to(kernel.find(end), kernel.find(step)), step)


def read_resources(ptxas, path, architecture, *options):
    """Each kernel's bytes of stack and number of registers, as ptxas reports them."""
    command = [ptxas, "-v", f"-arch=sm_{architecture}", *options, path, "-o", "/dev/null"]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    rows = re.findall(r"properties for (\w+)\s+(\d+) bytes stack.*?Used (\d+) reg", log, re.DOTALL)
    return {name: (int(stack), int(registers)) for name, stack, registers in rows}
