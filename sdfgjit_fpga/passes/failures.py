"""Replaces a kernel's checks, since hardware cannot raise. It notes a failure in scalars and ends; the host raises.

    loop i in 0:N:                           failed = False;  value = 0
      n := k[i]                              block kernel:
      check n < M else IndexError(n)   ->      loop i in 0:N:
      y[i] = x[n]                                n := k[i]
                                                 if not n < M:
                                                   failed = True;  value = n;  break kernel
                                                 y[i] = x[n]

A process of a dataflow region must not end early, since others would wait for it for ever. It goes on instead.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.dependence import touched
from sdfgjit.ir.bodies import redirect, rewrite_nodes, rewrite_outermost
from sdfgjit.ir.expr import BOOL, TRUE, all_of, negation
from sdfgjit.ir.index import maximum, minimum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON, Block, Body, Break, Check, Concurrent, Node, Process, Raise
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.rewriter import if_fails
from sdfgjit_fpga.passes.rewriter import FpgaRewriter


def flag_failures(context: PassContext, rewriter: FpgaRewriter) -> SDFG:
    label, checks = rewriter.names.fresh("failed"), rewriter.host.failure_checks

    def rewrite(node: Node) -> Body | None:
        if isinstance(node, (Check, Raise)):
            return if_fails(node, *_noted(node, rewriter), Break(label, line=node.line))
        if not isinstance(node, Concurrent):
            return None
        earlier = len(checks)
        region = replace(node, body=tuple(_never_ending_early(each, rewriter) for each in node.processes))
        own = [check.condition for check in checks[earlier:]]
        return (region, rewriter.branch(negation(all_of(*own)), Break(label))) if own else (region,)

    body = rewrite_outermost(context.sdfg.body, rewrite)
    cleared = (rewriter.store(scalar, 0) for scalar in rewriter.host.failure_scalars)
    return context.sdfg.with_body((*cleared, Block(label, body)) if checks else body)


def _noted(node: Check | Raise, rewriter: FpgaRewriter) -> Body:
    """Return the stores that note a failure and its values, and give the host the check that raises it."""
    rewriter, values = rewriter.at(node.line), node.failure.values
    flag = rewriter.scalar("failed", BOOL)
    places = [rewriter.scalar("value", each.dtype) for each in values]
    failure = replace(node.failure, values=tuple(map(rewriter.read, places)))
    rewriter.host.failure_scalars += flag, *places
    rewriter.host.failure_checks.append(Check(negation(rewriter.read(flag)), failure, line=node.line))
    return rewriter.store(flag, TRUE), *map(rewriter.store, places, values)


def _never_ending_early(process: Process, rewriter: FpgaRewriter) -> Process:
    """Return a process that goes on after a failure, with its indices kept in bounds. Others may be waiting for it."""
    if not process.contains(Check, Raise):
        return process

    def note_the_first(node: Node) -> Iterable[Node]:
        if not isinstance(node, (Check, Raise)):
            return (node,)
        stores = _noted(node, rewriter)
        fails = negation(node.condition) if isinstance(node, Check) else TRUE
        has_not_yet_failed = rewriter.host.failure_checks[-1].condition
        return (rewriter.at(node.line).branch(all_of(fails, has_not_yet_failed), *stores),)

    def clamped(memlet: Memlet) -> Memlet:
        pairs = zip(memlet.subset, rewriter.data[memlet.container].shape, strict=True)
        subset = [i if i.is_constant and n.is_constant else maximum(minimum(i, n - 1), 0) for i, n in pairs]
        return Memlet.element(memlet.container, subset)

    body = rewrite_nodes(process.body, note_the_first)
    for name in touched(body) - {PYTHON}:
        body = redirect(body, name, clamped)
    return replace(process, body=body)
