"""Keeps on the chip what a nest uses more than once: rows in local memory, and single elements in registers.

    map i in 0:M:                              loop j in 0:N:  x_local[j] = x[j]
      map j in 0:N:                            map i in 0:M:
        y[i] <add>= a[i, j] * x[j]       ->      y1 = y[i]
                                                 map j in 0:N:  y1 <add>= a[i, j] * x_local[j]
                                                 y[i] = y1

That leaves accesses to global memory that walk each element once, and so can be streams.
"""

from collections.abc import Iterable, Mapping
from functools import partial, reduce

from sdfgjit.analysis.accesses import Access, accesses, accesses_in, accesses_to
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.propagation import propagate
from sdfgjit.ir.bodies import find, redirect, renamed, replace_node
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Node, State
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_fpga import tuning
from sdfgjit_fpga.passes.rewriter import FpgaRewriter


def localize(nest: Counted, rewriter: FpgaRewriter) -> Body:
    """Return the nest between the loads and the stores of its local copies. No rectangular scope may be empty."""
    body: Body = (nest,)
    before, after = list[Node](), list[Node]()
    rectangular = {scope.symbol: scope for scope in rectangular_scopes(nest)}
    # A buffer bounds the sizes. That suits a matrix's row, but a lone vector can be far longer, and is read again.
    walks_matrix = any(sum(bool(i.symbols & nest.defines) for i in each.memlet.subset) > 1 for each in accesses(nest))
    for node in find(Alloc, body) if walks_matrix else ():
        if rewriter.is_global(node.container) and len(node.data.shape) == 1 and node.symbols.isdisjoint(nest.defines):
            row = _row(node.container, node.data.shape[0], rewriter)
            before.append(row)
            body = renamed(replace_node(body, node), node.container, row.container)
    accessed, private = dict.fromkeys(each.memlet.container for each in accesses_in(body)), allocated_in((nest,))
    for name in accessed:
        if not rewriter.is_global(name) or name in private:
            continue
        is_accumulated = name in nest.writes and nest.defines <= rectangular.keys()
        is_small = is_short(product(rewriter.data[name].shape), tuning.MAX_ON_CHIP_ELEMENTS)
        if (walks_matrix or is_accumulated or is_small) and (found := _reused_row(body[0], name)):
            load, body, store = _cached(body[0], *found, rewriter)
            before += load
            after += store
    return *before, *_in_registers(body, rectangular, rewriter), *after


def rectangular_scopes(nest: Counted) -> list[Counted]:
    """Return the nest's scopes that are entered in every iteration of those around them, with the same range."""

    def within(scope: Node) -> Iterable[Counted]:
        if isinstance(scope, Counted) and scope.range_symbols.isdisjoint(nest.defines) and not scope.open_labels:
            yield scope
            for inner in scope.body:
                yield from within(inner)

    return list(within(nest))


def _row(name: str, length: Index, rewriter: FpgaRewriter) -> Alloc:
    """Return the on-chip buffer for a row of an array."""
    lanes = rewriter.settings.vector_width
    size = rewriter.capacity([length], lanes) * lanes
    return rewriter.buffer(f"{name}_local", rewriter.data[name].dtype, size, lanes)


def _reused_row(nest: Node, name: str) -> tuple[Memlet, int] | None:
    """Return an element of the one line that all accesses lie in, and its axis, if an outer loop repeats them."""
    found = accesses_to(name, (nest,))
    first = found[0].memlet
    moving = {k for each in found for k, index in enumerate(each.memlet.subset) if index is not first.subset[k]}
    moving |= {k for k, index in enumerate(first.subset) if index.symbols & nest.defines}

    def is_repeated(access: Access) -> bool:
        assigned = nest.defines - {each.symbol for each in access.ranges}
        is_regular = all(assigned.isdisjoint(each.start.symbols | each.stop.symbols) for each in access.ranges)
        # Some scope that it does not move with stands outside one that it does.
        moves = [each.symbol in access.memlet.symbols for each in access.ranges]
        return is_regular and not access.dynamic and moves != sorted(moves, reverse=True)

    return (first, moving.pop()) if len(moving) == 1 and any(map(is_repeated, found)) else None


def _cached(nest: Node, sample: Memlet, axis: int, rewriter: FpgaRewriter) -> tuple[Body, Body, Body]:
    """Keep the line through `sample` on the chip. Return what loads it, the nest, and what stores it if it changes."""
    name = sample.container
    movements = (propagate(nest, rewriter.data, is_write).get(name) for is_write in (False, True))
    lows, highs = zip(*(each.memlet.spans[axis] for each in movements if each), strict=True)
    start, stop = maximum(reduce(minimum, lows), 0), minimum(reduce(maximum, highs), rewriter.data[name].shape[axis])
    row = _row(name, stop - start, rewriter)

    def in_memory(index: Index) -> Memlet:
        return Memlet.element(name, (*sample.subset[:axis], start + index, *sample.subset[axis + 1 :]))

    load = rewriter.loops([stop - start], lambda at: [rewriter.store(element(row, *at), in_memory(*at))])
    store: Body = ()
    if name in nest.writes:
        store = rewriter.loops([stop - start], lambda at: [rewriter.store(in_memory(*at), element(row, *at))])
    return (row, *load), redirect((nest,), name, lambda memlet: element(row, memlet.subset[axis] - start)), store


def _in_registers(body: Body, rectangular: Mapping[str, Counted], rewriter: FpgaRewriter) -> Body:
    """Return the body with each element that stands still in it loaded once before it, and stored once after it."""
    whole, found, allocated = State(body), accesses_in(body), allocated_in(body)
    loads, stores = list[Node](), list[Node]()
    for place in () if whole.open_labels else dict.fromkeys(access.memlet for access in found):
        name = place.container
        if not rewriter.is_global(name) or name in allocated or place.symbols & whole.defines:
            continue
        is_written = name in whole.writes
        if is_written and any(each.memlet.container == name and each.memlet is not place for each in found):
            continue
        own = [access for access in found if access.memlet is place]
        # Plain loads and then one store are better left to the streams.
        if all(map(_is_plain, own)) and not any(each.is_write for each in own[:-1]):
            continue
        is_certain = any(not each.dynamic and all(r.symbol in rectangular for r in each.ranges) for each in own)
        if not is_certain and not _is_always_in_bounds(place, rectangular, rewriter):
            continue
        register = rewriter.scalar(name, rewriter.data[name].dtype)
        if not (own[0].is_write and _is_plain(own[0])):
            loads.append(rewriter.store(register, place))
        if is_written:
            stores.append(rewriter.store(place, register))
        body = redirect(body, name, lambda m, old=place, new=register: new if m is old else m)  # type: ignore[misc]

    inner = partial(_in_registers, rectangular=rectangular, rewriter=rewriter)
    return *loads, *(node.with_bodies(inner) if isinstance(node, Counted) else node for node in body), *stores


def _is_plain(access: Access) -> bool:
    """Whether an access happens exactly once, and is no update."""
    return not (access.ranges or access.wcr or access.dynamic)


def _is_always_in_bounds(place: Memlet, scopes: Mapping[str, Counted], rewriter: FpgaRewriter) -> bool:
    """Whether each index is the symbol of a scope over its whole axis, so that no condition is needed to read it."""
    pairs = zip(place.subset, rewriter.data[place.container].shape, strict=True)
    walked = ((scopes.get(index.name or ""), extent) for index, extent in pairs)
    return all(scope and scope.start is ZERO and scope.stop is extent for scope, extent in walked)
