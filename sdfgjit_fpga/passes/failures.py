"""A kernel cannot raise. It notes a failure in scalars and ends, and the host raises after the launch."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import redirect, rewrite_nodes
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read, all_of, constant, negation
from sdfgjit.ir.index import maximum, minimum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Block, Body, Branch, Break, Check, Concurrent, Node, Process, Raise, State, Tasklet
from sdfgjit_fpga.passes.context import Context


class Failures:
    def __init__(self, body: Body, context: Context) -> None:
        self._context, self._label = context, context.names.fresh("failed")
        self.scalars: list[Memlet] = []
        self.checks: list[Check] = []
        body = tuple(self._visit(body))
        cleared = (Tasklet(each, constant(0, context.data[each.container].dtype)) for each in self.scalars)
        self.body: Body = (*cleared, Block(self._label, body)) if self.checks else body

    def _visit(self, body: Body) -> Iterable[Node]:
        for node in body:
            if isinstance(node, (Check, Raise)):
                notes = (*self._noted(node), Break(self._label, line=node.line))
                yield from (
                    (Branch(negation(node.condition), notes, line=node.line),) if isinstance(node, Check) else notes
                )
            elif isinstance(node, Concurrent):
                known = len(self.checks)
                yield replace(node, body=tuple(map(self._going_on, node.processes)))
                are_fine = all_of(*(check.condition for check in self.checks[known:]))
                yield from () if are_fine is TRUE else (Branch(negation(are_fine), (Break(self._label),)),)
            else:
                yield node.with_bodies(self._visit)

    def _noted(self, node: Check | Raise) -> Body:
        context, values = self._context, node.failure.values
        flag, *places = context.scalar("failed", BOOL), *(context.scalar("value", each.dtype) for each in values)
        self.scalars += flag, *places
        failure = replace(
            node.failure, values=tuple(Read(x.dtype, place) for x, place in zip(values, places, strict=True))
        )
        self.checks.append(Check(negation(Read(BOOL, flag)), failure, line=node.line))
        return tuple(Tasklet(*pair, line=node.line) for pair in zip((flag, *places), (TRUE, *values), strict=True))

    def _going_on(self, process: Process) -> Process:
        """The others would wait for ever for one that ended early. So it goes on, with its indices kept in bounds."""
        if not process.contains(Check, Raise):
            return process

        def note(node: Node) -> Iterable[Node]:
            if not isinstance(node, (Check, Raise)):
                return (node,)
            notes = self._noted(node)
            is_first = all_of(negation(getattr(node, "condition", FALSE)), self.checks[-1].condition)
            return (Branch(is_first, notes, line=node.line),)

        def clamped(memlet: Memlet) -> Memlet:
            pairs = zip(memlet.subset, self._context.data[memlet.container].shape, strict=True)
            subset = (x if x.is_constant and n.is_constant else maximum(minimum(x, n - 1), 0) for x, n in pairs)
            return Memlet.element(memlet.container, tuple(subset))

        body = rewrite_nodes(process.body, note)
        for name in (State(body).reads | State(body).writes) - {nodes.PYTHON}:
            body = redirect(body, name, clamped)
        return replace(process, body=body)
