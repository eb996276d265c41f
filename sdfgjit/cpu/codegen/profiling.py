"""Times the parts of a program: the clock is read wherever work on other source lines begins."""

from collections.abc import Iterator, Mapping

import numpy as np

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import holds, walk
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.sdfg import SDFG

Lines = frozenset[SourceLine]
# A reading takes some tens of nanoseconds, which deeper loops would feel.
_TIMED_LEVELS = 2
_WORK = (nodes.Tasklet, nodes.Invocation, LibraryCall)


class Clock:
    """The time that a program has spent in each of its parts. The compiled code adds to it as it runs."""

    def __init__(self, sdfg: SDFG) -> None:
        self._parts = dict(_parts(sdfg.body, 0))
        self._accounts = {lines: k for k, lines in enumerate(dict.fromkeys(self._parts.values()), 1)}
        self._nanoseconds = np.zeros(len(self._accounts) + 1, np.int64)
        self._slots: tuple[str, str, str] | None = None

    @property
    def seconds(self) -> dict[Lines, float]:
        return {lines: int(self._nanoseconds[account]) / 1e9 for lines, account in self._accounts.items()}

    def follow(self, origins: Mapping[nodes.Node, nodes.Node]) -> None:
        """Time the nodes of a rewritten SDFG in place of those that they come from."""
        self._parts = {node: self._parts[origin] for node, origin in origins.items() if origin in self._parts}

    def enter(self, function: Function, node: nodes.Node) -> None:
        """Open the node's account, if it is timed as a part."""
        if node in self._parts:
            self.switch(function, self._accounts[self._parts[node]])

    def switch(self, function: Function, account: int = 0) -> None:
        """Charge the time since the last reading to the open account, and open another. The first is nobody's."""
        out = function.out
        if self._slots is None:
            self._slots = out.slot("i64", "0"), out.slot("i64", "0"), function.unit.object(self._nanoseconds)
        opened, last, array = self._slots
        now = out.extern("i64", "sdfgjit_nanoseconds")
        elapsed = out.value(f"sub i64 {now}, {out.read('i64', last)}")
        total = function.values.word(function.values.array_field(array, abi.ARRAY_DATA), out.read("i64", opened))
        grown = out.value(f"add i64 {out.read('i64', total)}, {elapsed}")
        for value, place in ((grown, total), (now, last), (account, opened)):
            out.do(f"store i64 {value}, ptr {place}")


def _parts(body: nodes.Body, depth: int) -> Iterator[tuple[nodes.Node, Lines]]:
    """The nodes that are timed as a whole. In a loop, scalar statements count with what precedes them."""
    for node in body:
        lines = frozenset(each.line for each in walk([node]) if isinstance(each, _WORK) and each.line)
        is_loop = isinstance(node, (nodes.Counted, nodes.While))
        inner = [each for nested in node.bodies for each in nested]
        if len(lines) > 1 and _is_long(inner) and not isinstance(node, nodes.Map) and depth + is_loop <= _TIMED_LEVELS:
            yield from _parts(tuple(inner), depth + is_loop)
        elif lines and (not depth or _is_long([node])):
            yield node, lines


def _is_long(body: list[nodes.Node]) -> bool:
    return holds(body, nodes.Counted, nodes.While, nodes.Invocation, LibraryCall)
