"""Turns running totals into scans: `cumsum`, `accumulate`, and the offsets of a compaction.

A loop inside a map becomes a `Prefix`, which the lanes of a group share. Any other is first cut into chunks. One map
totals each chunk, and in the next each chunk is scanned, starting from the totals of those before it:

    loop i in 0:N:                 map chunk in 0:chunks - 1:
      sum = sum + x[i]     ->        totals[chunk] = the sum of x over the chunk
      out[i] = sum                 map chunk in 0:chunks:
                                     carry = sum
                                     map earlier in 0:chunk:
                                       carry <add>= totals[earlier]
                                     prefix i in the chunk:
                                       carry = carry + x[i]
                                       out[i] = carry
"""

from dataclasses import replace
from functools import partial

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.extents import trip_count
from sdfgjit.ir.bodies import perfect_nest, renamed, replace_node
from sdfgjit.ir.expr import Expr, Operation, Read, at_most, equal
from sdfgjit.ir.index import ZERO, ceil_div, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Counted, Loop, Map, Node, State, Tasklet
from sdfgjit.ir.operations import REDUCTIONS
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.ranges import split
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import Prefix
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import unravelled
from sdfgjit_cuda.passes.parallelism.extrema import with_extrema
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import are_temporaries, live_in
from sdfgjit_cuda.passes.schedules.prefixes import term_of
from sdfgjit_cuda.passes.schedules.updates import identity, updates_in

# The operations on floats that give the same bits in any grouping.
_EXACT = frozenset(("maximum", "minimum", "fmax", "fmin"))


def form_scans(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)

    def rewrite(node: Node, is_in_map: bool = False) -> Body | None:
        if isinstance(node, Map):
            return (replace(node, body=rewriter.rewrite_outermost(node.body, partial(rewrite, is_in_map=True))),)
        if not isinstance(node, Loop):
            return None
        first_trips, rest = ((), node) if context.fastmath else _peel_ordered_terms(node)
        scan = _as_scan(rest, is_in_map, rewriter.at(node.line))
        return scan and (*rewriter.copy(first_trips), *scan)

    return rewriter.apply(rewrite)


def _peel_ordered_terms(loop: Loop) -> tuple[Body, Loop]:
    """Return the first trips of a floating-point `cumsum`, whose totals must have NumPy's order, and the others."""
    if not loop.is_sum or not any(isinstance(node, Tasklet) and node.value.dtype.kind in "fc" for node in loop.body):
        return (), loop
    cut = loop.start + MOST_ORDERED_TERMS
    return (replace(loop, stop=minimum(cut, loop.stop)),), replace(loop, start=cut)


def _as_scan(loop: Loop, is_in_map: bool, rewriter: GpuRewriter) -> Body | None:
    """Return a perfect nest of loops as a scan, or None if it is no running total.

    One that is, but cannot be scanned, raises `Refused`.
    """
    scopes, original = perfect_nest(loop, Loop)
    trips, is_nest = trip_count(scopes), len(scopes) > 1
    if is_short(trips, tuning.MAX_SEQUENTIAL_SCAN) or any(each.range_symbols & loop.defines for each in scopes):
        return None
    # A WCR counts as no dependence, but the lanes of a scan do nothing to resolve it.
    if not all(isinstance(node, (Tasklet, Assign)) for node in original) or updates_in(original):
        return None
    start, body = ((), original) if is_nest else _with_scalar_carry(loop, rewriter)
    body = _updating_in_place(with_extrema(body))
    found = _carry(scopes, body, rewriter)
    if not found:
        return None
    carry, wcr = found
    # The reads were counted before the rewrites above, so this looks at the original body.
    has_one_result = are_temporaries(original, rewriter.reads, frozenset((carry.container,)))
    require(has_one_result, "another of its variables is used after it")
    before, counter, span = list[Node](), symbol(loop.symbol), (loop.start, loop.stop)
    if is_nest:
        counter, span = rewriter.symbol("item"), (ZERO, trips)
        before, body = unravelled(scopes, counter, body, rewriter)
    prefix = Prefix(str(counter), *span, body, carry=carry, wcr=wcr, line=loop.line)
    term = term_of(prefix, rewriter)
    if not term:
        return None  # A term depends on the total so far, so this is a recurrence of another kind.
    scan = (*start, *before, *((prefix,) if is_in_map else _in_chunks(prefix, *term, rewriter)))
    # The carry starts from an element that need not exist if there are no trips.
    return (rewriter.branch(at_most(1, loop.extent), *scan),) if start else scan


def _with_scalar_carry(loop: Loop, rewriter: GpuRewriter) -> tuple[Body, Body]:
    """Turn `t[i] = t[i - 1] + x` into `carry = carry + x; t[i] = carry`. Return what starts the carry, and the body."""
    match [node for node in loop.body if rewriter.memory(node.writes)]:
        case [Tasklet(value=Operation() as value, wcr=None) as store]:
            previous = Read(value.dtype, store.output.substitute({loop.symbol: symbol(loop.symbol) - 1}))
            if previous in value.operands and store.output.symbols & loop.defines == {loop.symbol}:
                carry = rewriter.read(rewriter.scalar("carry", value.dtype))
                total = value.with_leaves(lambda leaf: carry if leaf is previous else leaf)
                steps = replace(store, output=carry.memlet, value=total), replace(store, value=carry)
                start = rewriter.store(carry.memlet, previous.substitute({loop.symbol: loop.start}))
                return (start,), replace_node(loop.body, store, *steps)
    return (), loop.body


def _updating_in_place(body: Body) -> Body:
    """Turn `new = old + x; ...; old = new`, which is how a variable is traced, into `old += x; new = old; ...`."""
    match body:
        case (*rest, Tasklet(value=Read(memlet=new) as source, output=old)) if not (old.subset or new.subset):
            users = [node for node in rest if old.container in node.touches]
            writers = [node for node in rest if new.container in node.writes]
            match users:
                case [Tasklet() as update] if users == writers:
                    steps = replace(update, output=old), replace(update, value=Read(source.dtype, old))
                    return replace_node(body[:-1], update, *steps)
    return body


def _carry(scopes: list[Counted], body: Body, rewriter: GpuRewriter) -> tuple[Memlet, str] | None:
    """Return the one scalar that passes anything from trip to trip, and its associative operation; or None."""
    scalars = rewriter.scalars(State(body).writes)
    carried = scalars & live_in(body)
    match [node for node in body if node.writes & carried]:
        case [Tasklet(output=carry, value=Operation(name=name, operands=operands, dtype=dtype), wcr=None)]:
            if name not in REDUCTIONS or Read(dtype, carry) not in operands or {x.dtype for x in operands} != {dtype}:
                return None
        case _:
            return None
    may_regroup = all(isinstance(scope, Loop) and (scope.regroup or scope.is_sum) for scope in scopes)
    is_exact = dtype.kind in "biu" or name in _EXACT
    require(is_exact or may_regroup or rewriter.context.fastmath, "its total keeps its rounding without `fastmath`")
    carries = (rewriter.dependences.carries(scopes[: depth + 1], body, scalars) for depth in range(len(scopes)))
    require(not any(carries), "its trips also depend on each other through an array")
    return carry, name


def _in_chunks(prefix: Prefix, definitions: Body, term: Expr, rewriter: GpuRewriter) -> Body:
    """Return the two maps over chunks that stand for a scan. `term` needs the `definitions`."""
    rewriter, store = rewriter.with_own_preamble(), rewriter.store
    wanted = minimum(prefix.extent // tuning.MIN_SCAN_CHUNK, tuning.MAX_SCAN_CHUNKS)
    chunks = rewriter.define("chunks", maximum(wanted, 1))
    length = rewriter.define("length", ceil_div(maximum(prefix.extent, 0), chunks))
    totals = rewriter.array("totals", term.dtype, [chunks])
    chunk, earlier = rewriter.symbol("chunk"), rewriter.symbol("earlier")
    total, carry = rewriter.scalar("total", term.dtype), rewriter.scalar("carry", term.dtype)
    add_term = rewriter.copy((*definitions, store(total, term, prefix.wcr)))
    _, one_chunk = split(Map(prefix.symbol, prefix.start, prefix.stop, add_term, line=prefix.line), length, str(chunk))
    clear = store(total, identity(prefix.wcr, term.dtype))
    totalling = rewriter.map(chunk, chunks - 1, clear, one_chunk, store(element(totals, chunk), total))
    # No chunk needs the last one's total, so its place takes the final value of the carry.
    final = element(totals, chunks - 1)
    own_part = replace(prefix, start=one_chunk.start, stop=one_chunk.stop)
    scanning = rewriter.map(
        chunk,
        chunks,
        store(carry, prefix.carry),
        rewriter.map(earlier, chunk, store(carry, element(totals, earlier), prefix.wcr)),
        *renamed((own_part,), prefix.carry.container, carry.container),
        rewriter.branch(equal(chunk, chunks - 1), store(final, carry)),
    )
    return *rewriter.preamble, totals, totalling, scanning, store(prefix.carry, final)
