"""Flattens and pipelines the innermost nests, and interleaves their floating-point reductions.

An addition takes several cycles. So that one can start in each, the iterations take turns at several partial results:

    map i in 0:N:                  pipelined slot in 0:8:  partial[slot] = 0.0
      total <add>= x[i]      ->    pipelined i in 0:N:
                                     slot := turn;  turn = (slot + 1) % 8
                                     partial[slot] <add>= x[i]
                                   pipelined slot in 0:8:  total <add>= partial[slot]
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from sdfgjit.analysis.accesses import accesses, accesses_in
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_kind, rewrite_outermost
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import INT64, Expr, cast
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Concurrent, Counted, Node, State, Tasklet, While
from sdfgjit.ir.resolution import Resolution, combined, neutral
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_fpga.nodes import SPACED, Burst, Gearbox, Pipelined, Unrolled
from sdfgjit_fpga.passes.rewriter import FpgaRewriter
from sdfgjit_fpga.tuning import ADDITION_LATENCY


def pipeline_loops(context: PassContext, rewriter: FpgaRewriter) -> SDFG:
    def rewrite(node: Node) -> Iterable[Node] | None:
        scopes = _innermost_nest(node, rewriter)
        return _pipelined(scopes, rewriter.at(node.line)) if scopes else None

    return context.sdfg.with_body(rewrite_outermost(context.sdfg.body, rewrite))


def _innermost_nest(node: Node, rewriter: FpgaRewriter) -> list[Counted]:
    """Return the loops to flatten into one pipelined loop, if the node is the first of them; and else none."""
    scopes = [scope for scope in perfect_nest(node)[0] if not isinstance(scope, Unrolled)]
    if not scopes or isinstance(node, Unrolled):
        return []
    inner = State(scopes[-1].body)
    if any(issubclass(kind, (Counted, While, Concurrent, Burst, Gearbox)) for kind in inner.kinds - {Unrolled}):
        return []
    is_rectangular = all(scope.range_symbols.isdisjoint(node.defines) for scope in scopes)
    # Between two runs of an inner loop its pipeline empties, so that the next may use what this one has stored.
    return scopes if len(scopes) == 1 or (is_rectangular and not _has_recurrence(inner.body, rewriter)) else []


def _has_recurrence(body: Body, rewriter: FpgaRewriter) -> bool:
    """Whether an iteration may have to wait for what an earlier one stores to an array."""
    found = accesses_in(body)
    read = {access.memlet.container for access in found if not access.is_write or access.wcr}
    written = {access.memlet.container for access in found if access.is_write and access.memlet.subset}
    both = (rewriter.data[name] for name in read & written)
    return any(data.storage is not Storage.REGISTER and SPACED not in data.location for data in both)


def _pipelined(scopes: Sequence[Counted], rewriter: FpgaRewriter) -> Iterable[Node]:
    """Return the scopes as one pipelined loop, with what starts and finishes its reductions."""
    first, body, before, after = scopes[0], scopes[-1].body, list[Node](), list[Node]()
    if reductions := _reductions(first, rewriter):
        turn, slot = rewriter.scalar("turn", INT64), rewriter.symbol("slot")
        before.append(rewriter.store(turn, 0))
        for name, wcr in reductions.items():
            start, body, finish = _interleaved(body, name, wcr, slot, rewriter)
            before += start
            after += finish
        body = rewriter.assign(slot, rewriter.read(turn)), rewriter.store(turn, (slot + 1) % ADDITION_LATENCY), *body
    nest = nested_in(scopes[1:], body)
    return *before, Pipelined(first.symbol, first.start, first.stop, nest, levels=len(scopes), line=first.line), *after


def _reductions(nest: Counted, rewriter: FpgaRewriter) -> dict[str, Resolution]:
    """Return the floating-point scalars that the nest does nothing with but update in one way, in any order."""
    ways: defaultdict[str, set[Resolution | None]] = defaultdict(set)
    for access in accesses(nest):
        name = access.memlet.container
        if rewriter.is_scalar(name) and rewriter.data[name].dtype.kind in "fc":
            ways[name].add(access.wcr)
    return {name: wcr for name, (wcr, *others) in ways.items() if wcr and not others}


def _interleaved(
    body: Body, name: str, wcr: Resolution, slot: Index, rewriter: FpgaRewriter
) -> tuple[Body, Body, Body]:
    """Give each lane partial results of a scalar. Return what goes before the loop, its body, and what goes after."""
    dtype = rewriter.data[name].dtype
    unrolled = next((node for node in body if isinstance(node, Unrolled) and name in node.writes), None)
    lanes, lane = (unrolled.extent.offset, symbol(unrolled.symbol)) if unrolled else (1, ZERO)
    # These few partial sums would lose more digits in single precision than NumPy's pairwise sum does.
    wide = np.promote_types(dtype, np.float64) if wcr == "add" else dtype
    partials = rewriter.buffer(f"{name}_partial", wide, ADDITION_LATENCY * lanes, lanes, is_spaced=True)
    total, zero = rewriter.scalar(f"{name}_total", wide), neutral(wcr, wide)

    def update(node: Tasklet) -> Body:
        if node.output.container != name:
            return (node,)
        return (replace(node, output=element(partials, slot * lanes + lane), value=cast(node.value, wide)),)

    def for_each_slot(step: Callable[[Index], Body]) -> Node:
        index = rewriter.symbol("slot")
        return rewriter.loop(index, ADDITION_LATENCY, *step(index * lanes), kind=Pipelined)

    def clear(first: Index) -> Body:
        return rewriter.lanes(lanes, lambda k: [rewriter.store(element(partials, first + k), zero)])

    def gather(first: Index) -> Body:
        """Combine one slot's lanes in a tree."""
        terms: list[Expr] = [rewriter.read(element(partials, first + k)) for k in range(lanes)]
        while len(terms) > 1:
            terms = [combined(wcr, *terms[k : k + 2]) for k in range(0, len(terms), 2)]
        return (rewriter.store(total, terms[0], wcr),)

    start = partials, for_each_slot(clear)
    deliver = rewriter.store(Memlet.element(name), cast(rewriter.read(total), dtype), wcr)
    return start, rewrite_kind(body, Tasklet, update), (rewriter.store(total, zero), for_each_slot(gather), deliver)
