"""Flattens and pipelines the innermost nests, and interleaves their floating-point reductions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sdfgjit.analysis.accesses import accesses, accesses_in
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_nodes
from sdfgjit.ir.data import DType, Storage
from sdfgjit.ir.expr import INT64, Expr, Read, cast, constant, index_value
from sdfgjit.ir.index import ZERO, Index, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Concurrent, Counted, Node, State, Tasklet, While
from sdfgjit.ir.resolution import Resolution, combined, neutral
from sdfgjit_fpga.nodes import LATENCY, RESTS, Burst, Gearbox, Pipelined, Unrolled
from sdfgjit_fpga.passes.context import Context, lane_of


def pipeline(body: Body, context: Context) -> Iterator[Node]:
    for node in body:
        scopes = _innermost_nest(node, context)
        if scopes:
            context.line = node.line
            yield from _pipelined(scopes, context)
        else:
            yield node.with_bodies(lambda nested: pipeline(nested, context))


def recurrences(body: Body, context: Context) -> set[str]:
    """The arrays through which an iteration may have to wait for an earlier one."""
    found = accesses_in(body)
    read = {access.memlet.container for access in found if not access.is_write or access.wcr}
    written = (access.memlet.container for access in found if access.is_write and access.memlet.subset)
    data = context.data
    return {
        x
        for x in read.intersection(written)
        if data[x].storage is not Storage.REGISTER and RESTS not in data[x].location
    }


def _innermost_nest(node: Node, context: Context) -> list[Counted]:
    """The loops to flatten into one, if the node is the first of them."""
    scopes = [scope for scope in perfect_nest(node)[0] if not isinstance(scope, Unrolled)]
    if not scopes or isinstance(node, Unrolled):
        return []
    inner = State(scopes[-1].body)
    if inner.contains(While, Concurrent, Burst, Gearbox) or any(
        issubclass(k, Counted) for k in inner.kinds - {Unrolled}
    ):
        return []
    is_rectangular = all(scope.range_symbols.isdisjoint(node.defines) for scope in scopes)
    # Between two runs of an inner loop, its pipeline empties, and so the next run may use what this one has stored.
    return scopes if len(scopes) == 1 or (is_rectangular and not recurrences(inner.body, context)) else []


def _pipelined(scopes: Sequence[Counted], context: Context) -> Iterable[Node]:
    body, before, after = scopes[-1].body, list[Node](), list[Node]()
    if reductions := _reductions(scopes[0], context):
        turn, slot = context.scalar("turn", INT64), context.symbol("slot")
        before.append(Tasklet(turn, constant(0, INT64), line=context.line))
        for name, wcr in reductions.items():
            body = _interleaved(body, name, wcr, slot, before, after, context)
        step = Tasklet(turn, index_value((slot + 1) % LATENCY), line=context.line)
        body = (Assign(str(slot), Read(INT64, turn), line=context.line), step, *body)
    first, nest = scopes[0], nested_in(scopes[1:], body)
    return *before, Pipelined(first.symbol, first.start, first.stop, nest, levels=len(scopes), line=first.line), *after


def _reductions(nest: Counted, context: Context) -> dict[str, Resolution]:
    """The floating-point scalars that the nest does nothing with but update, in any order."""
    uses: dict[str, set[Resolution | None]] = {}
    for access in accesses(nest):
        uses.setdefault(access.memlet.container, set()).add(access.wcr)
    scalars = (name for name in uses if not context.is_array(name) and context.data[name].dtype.kind in "fc")
    return {name: wcr for name in scalars if len(uses[name]) == 1 and (wcr := next(iter(uses[name])))}


def _interleaved(
    body: Body, name: str, wcr: Resolution, slot: Index, before: list[Node], after: list[Node], context: Context
) -> Body:
    """Each lane updates `LATENCY` partial results in turn, so that no addition waits for the one before."""
    dtype, line = context.data[name].dtype, context.line
    unrolled = next((node for node in body if isinstance(node, Unrolled) and name in node.writes), None)
    lanes, lane = (unrolled.extent.offset, symbol(unrolled.symbol)) if unrolled else (1, ZERO)
    # These few partial sums would lose more digits in single precision than NumPy's pairwise sum does.
    wide: DType = np.promote_types(dtype, np.float64) if wcr == "add" else dtype
    partials = context.buffer(f"{name}_partial", wide, LATENCY * lanes, lanes, rests=True)

    def update(node: Node) -> Iterable[Node]:
        if isinstance(node, Tasklet) and node.output.container == name:
            return (replace(node, output=lane_of(partials, slot * lanes + lane), value=cast(node.value, wide)),)
        return (node,)

    def over_slots(hint: str, step: Callable[[Index], Body]) -> Node:
        index = context.symbol(hint)
        return Pipelined(str(index), ZERO, as_index(LATENCY), step(index * lanes), line=line)

    def clear(first: Index) -> Body:
        return context.lanes(lanes, lambda k: [Tasklet(lane_of(partials, first + k), neutral(wcr, wide), line=line)])

    total = context.scalar(f"{name}_total", wide)

    def gather(first: Index) -> Body:
        terms: list[Expr] = [Read(wide, lane_of(partials, first + k)) for k in range(lanes)]
        while len(terms) > 1:
            terms = [combined(wcr, *terms[k : k + 2]) for k in range(0, len(terms), 2)]
        return (Tasklet(total, terms[0], wcr, line=line),)

    before += partials, over_slots("slot", clear)
    after += Tasklet(total, neutral(wcr, wide), line=line), over_slots("slot", gather)
    after.append(Tasklet(Memlet.element(name), cast(Read(wide, total), dtype), wcr, line=line))
    return rewrite_nodes(body, update)
