"""Finds running totals: `cumsum`, `accumulate`, and the offsets of a compaction.

One inside a map is left to the lanes of a group. Any other is cut into chunks: one kernel totals each chunk, and in
the next each group scans its own, starting from the totals before it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import perfect_nest, renamed, rewrite_nodes
from sdfgjit.ir.expr import Expr, Operation, Read, at_most, equal
from sdfgjit.ir.index import ZERO, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Branch, Counted, Loop, Map, Node, State, Tasklet
from sdfgjit.ir.operations import REDUCTIONS
from sdfgjit.ir.resolution import Resolution
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_cuda.nodes import Prefix
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume
from sdfgjit_cuda.passes.nests import unravelled
from sdfgjit_cuda.passes.regrouping import with_extreme
from sdfgjit_cuda.passes.scalars import are_temporaries, exposed, read_counts
from sdfgjit_cuda.passes.schedules.prefixes import term_of
from sdfgjit_cuda.passes.schedules.updates import identity, updates_in

_LEAST_CHUNK, _MOST_CHUNKS = 2048, 1024
_EXACT = frozenset(("maximum", "minimum", "fmax", "fmin"))


def form_scans(sdfg: SDFG, fastmath: bool) -> SDFG:
    return sdfg.with_body(tuple(_Scans(Context(sdfg), read_counts(sdfg.body), fastmath).body(sdfg.body, False)))


class _Scans:
    def __init__(self, context: Context, reads: Counter[str], fastmath: bool) -> None:
        self._context, self._reads, self._fastmath = context, reads, fastmath

    def body(self, body: Body, is_in_map: bool) -> Iterable[Node]:
        for node in body:
            head, rest = self._without_short_sums(node)
            if isinstance(rest, Loop) and (scan := self._scan(rest, is_in_map)):
                yield from (*self._context.copy(head), *scan)
            else:
                yield node.with_bodies(partial(self.body, is_in_map=is_in_map or isinstance(node, Map)))

    def _without_short_sums(self, node: Node) -> tuple[Body, Node]:
        """The first trips of a floating-point `cumsum`, whose totals must have NumPy's order, and the other trips."""
        if self._fastmath or not (isinstance(node, Loop) and node.is_sum):
            return (), node
        if not any(isinstance(each, Tasklet) and each.value.dtype.kind in "fc" for each in node.body):
            return (), node
        cut = node.start + MOST_ORDERED_TERMS
        return (replace(node, stop=minimum(cut, node.stop)),), replace(node, start=cut)

    def _scan(self, loop: Loop, is_in_map: bool) -> Body | None:
        scopes, traced = perfect_nest(loop, Loop)
        trips = volume(each.extent for each in scopes)
        if is_short(trips, 64) or any(each.range_symbols & loop.defines for each in scopes):
            return None
        # A WCR counts as no dependence, but the lanes of a scan do nothing to resolve it.
        if not all(isinstance(node, (Tasklet, Assign)) for node in traced) or updates_in(traced):
            return None
        start, body = self._with_scalar_carry(loop) if len(scopes) == 1 else ((), traced)
        body = _updating_in_place(rewrite_nodes(body, with_extreme))
        if not (found := self._carry(scopes, body)):
            return None
        # The reads were counted before those rewrites.
        if not are_temporaries(traced, self._reads, frozenset((found[0].container,))):
            return None
        before, flat = list[Node](), symbol(loop.symbol)
        if len(scopes) > 1:
            before, body = unravelled(scopes, flat := self._context.symbol("item"), body, self._context)
        span = (ZERO, trips) if len(scopes) > 1 else (loop.start, loop.stop)
        prefix = Prefix(str(flat), *span, body, carry=found[0], wcr=found[1], line=loop.line)
        if not (term := term_of(prefix, self._context)):
            return None
        scan = (*start, *before, *((prefix,) if is_in_map else _chunked(prefix, *term, self._context)))
        return (Branch(at_most(1, loop.extent), scan, line=loop.line),) if start else scan

    def _with_scalar_carry(self, loop: Loop) -> tuple[Body, Body]:
        """Turns `t[i + 1] = t[i] + x` into a scalar's update and its store. Also gives what starts that scalar."""
        stores = [node for node in loop.body if self._context.memory(node.writes)]
        match stores:
            case [Tasklet(value=Operation() as value, wcr=None) as store]:
                previous = Read(value.dtype, store.output.substitute({loop.symbol: symbol(loop.symbol) - 1}))
                if previous in value.operands and store.output.symbols & loop.defines == {loop.symbol}:
                    carry = Read(value.dtype, self._context.scalar("carry", value.dtype))
                    updated = value.with_leaves(lambda leaf: carry if leaf is previous else leaf)
                    steps = replace(store, output=carry.memlet, value=updated), replace(store, value=carry)
                    start = Tasklet(carry.memlet, previous.substitute({loop.symbol: loop.start}), line=loop.line)
                    return (start,), tuple(new for node in loop.body for new in (steps if node is store else (node,)))
        return (), loop.body

    def _carry(self, scopes: list[Counted], body: Body) -> tuple[Memlet, str] | None:
        """The one scalar that passes anything from trip to trip, and its operation, if that may be regrouped."""
        scalars = frozenset(filter(self._context.is_scalar, State(body).writes))
        carried = scalars & exposed(body)
        match [node for node in body if node.writes & carried]:
            case [Tasklet(value=Operation(name=name, operands=operands, dtype=dtype), wcr=None) as update]:
                is_free = self._fastmath or all(isinstance(s, Loop) and (s.regroup or s.is_sum) for s in scopes)
            case _:
                return None
        if name not in REDUCTIONS or Read(dtype, update.output) not in operands:
            return None
        if any(each.dtype != dtype for each in operands) or not (is_free or dtype.kind in "biu" or name in _EXACT):
            return None
        carries = (self._context.dependences.carries(scopes[: k + 1], body, scalars) for k in range(len(scopes)))
        return None if any(carries) else (update.output, name)


def _updating_in_place(body: Body) -> Body:
    """Turns `new = old + x; ...; old = new`, which is how a variable is traced, into `old += x; new = old; ...`."""
    match body:
        case (*rest, Tasklet(value=Read(memlet=new) as source, output=old)) if not (old.subset or new.subset):
            users = [node for node in rest if old.container in node.reads | node.writes]
            writers = [node for node in rest if new.container in node.writes]
            if len(users) == 1 and users == writers and isinstance(update := users[0], Tasklet):
                steps = replace(update, output=old), replace(update, value=Read(source.dtype, old))
                return tuple(each for node in rest for each in (steps if node is update else (node,)))
    return body


def _chunked(prefix: Prefix, values: Body, term: Expr, context: Context) -> Body:
    dtype, line, host = term.dtype, prefix.line, Definitions(context.names, prefix.line)
    chunks = host.define("chunks", maximum(minimum(prefix.extent // _LEAST_CHUNK, _MOST_CHUNKS), 1))
    length = host.define("length", (maximum(prefix.extent, 0) + chunks - 1) // chunks)
    totals = context.allocate("totals", dtype, [chunks], line)
    chunk, earlier = context.symbol("chunk"), context.symbol("earlier")
    start, stop = prefix.start + chunk * length, minimum(prefix.start + (chunk + 1) * length, prefix.stop)
    total, carry = context.scalar("total", dtype), context.scalar("carry", dtype)
    own, before, last = (Memlet.element(totals.container, [each]) for each in (chunk, earlier, chunks - 1))

    def store(target: Memlet, source: Memlet, wcr: Resolution | None = None) -> Tasklet:
        return Tasklet(target, Read(dtype, source), wcr, line=line)

    totalling = (
        Tasklet(total, identity(prefix.wcr, dtype), line=line),
        Map(
            prefix.symbol, start, stop, context.copy((*values, Tasklet(total, term, prefix.wcr, line=line))), line=line
        ),
        store(own, total),
    )
    scanning = (
        store(carry, prefix.carry),
        Map(str(earlier), ZERO, chunk, (store(carry, before, prefix.wcr),), line=line),
        *renamed((replace(prefix, start=start, stop=stop),), prefix.carry.container, carry.container),
        Branch(equal(chunk, chunks - 1), (store(last, carry),), line=line),
    )
    passes = Map(str(chunk), ZERO, chunks - 1, totalling, line=line), Map(str(chunk), ZERO, chunks, scanning, line=line)
    return (*host.nodes, totals, *passes, store(prefix.carry, last))
