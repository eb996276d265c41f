"""Times the parts of a program: the clock is read wherever work on other source lines begins."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sdfgjit.cpu import abi
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.sdfg import SDFG

if TYPE_CHECKING:
    from sdfgjit.cpu.codegen.statements import Function

Lines = frozenset[SourceLine]
# A reading takes some tens of nanoseconds, which deeper loops would feel.
_TIMED_LEVELS = 2
_WORK = (nodes.Tasklet, nodes.Invocation, LibraryNode)


class Clock:
    def __init__(self, sdfg: SDFG) -> None:
        self._parts = dict(_parts(sdfg.body, 0))
        self._accounts = {lines: k for k, lines in enumerate(dict.fromkeys(self._parts.values()), 1)}
        self._nanoseconds = np.zeros(len(self._accounts) + 1, np.int64)
        self._slots: tuple[str, str, str] | None = None

    @property
    def seconds(self) -> dict[Lines, float]:
        return {lines: int(self._nanoseconds[account]) / 1e9 for lines, account in self._accounts.items()}

    def enter(self, function: Function, node: nodes.Node) -> None:
        if node in self._parts:
            self.switch(function, self._accounts[self._parts[node]])

    def switch(self, function: Function, account: int = 0) -> None:
        """Charge the time since the last reading to the open account, and open another. The first is nobody's."""
        out = function.out
        if self._slots is None:
            function.unit.module.declare("declare i64 @sdfgjit_nanoseconds() nounwind")
            self._slots = out.slot("i64", "0"), out.slot("i64", "0"), function.unit.object(self._nanoseconds)
        opened, last, array = self._slots
        now, then = out.value("call i64 @sdfgjit_nanoseconds()"), out.value(f"load i64, ptr {last}")
        totals = out.value(f"load ptr, ptr {out.value(f'getelementptr i8, ptr {array}, i64 {abi.ARRAY_DATA}')}")
        total = function.values.word(totals, out.value(f"load i64, ptr {opened}"))
        grown = out.value(f"add i64 {out.value(f'load i64, ptr {total}')}, {out.value(f'sub i64 {now}, {then}')}")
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
    return any(node.contains(nodes.Counted, nodes.While, nodes.Invocation, LibraryNode) for node in body)
