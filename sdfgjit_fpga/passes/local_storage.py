"""Keeps on the chip what a nest uses more than once: single elements in registers, and rows in local memory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgjit.analysis.accesses import Access, accesses, accesses_in
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.propagation import propagate
from sdfgjit.ir.bodies import redirect, renamed, rewrite_nodes, walk
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Node, State, Tasklet
from sdfgjit_fpga.passes.context import Context, lane_of

_SHORT = 1024


def localize(nest: Counted, context: Context) -> Body:
    """The nest, between the loads and the stores of its local copies. No rectangular scope in it may be empty."""
    before, after = list[Node](), list[Node]()
    private = [node for node in walk((nest,)) if isinstance(node, Alloc) and context.is_global(node.container)]
    rectangular = {each.symbol: each for each in rectangular_scopes(nest)}
    body: Body = (nest,)
    # A buffer bounds the sizes. That suits a matrix's row, but a lone vector can be far longer, and is read again.
    has_rows = any(sum(not i.symbols.isdisjoint(nest.defines) for i in x.memlet.subset) > 1 for x in accesses(nest))
    for allocation in private if has_rows else ():
        if len(allocation.data.shape) == 1 and allocation.symbols.isdisjoint(nest.defines):
            before.append(row := _row(allocation.container, allocation.data.shape[0], context))
            body = renamed(_without(body, allocation), allocation.container, row.container)
    for name in _global_names(body, context):
        is_wanted = (
            has_rows
            or (name in nest.writes and nest.defines <= rectangular.keys())
            or is_short(product(context.data[name].shape), _SHORT)
        )
        if (
            is_wanted
            and all(name != each.container for each in private)
            and (found := _reused_row(body[0], name, context))
        ):
            body = _cached(body, name, *found, before, after, context)
    return *before, *_in_registers(body, rectangular, context), *after


def rectangular_scopes(nest: Counted) -> list[Counted]:
    """Those that are entered in every iteration of the ones around them, with the same range."""

    def within(scope: Counted) -> Iterable[Counted]:
        if scope.range_symbols.isdisjoint(nest.defines) and not scope.open_labels:
            yield scope
            for inner in scope.body:
                yield from within(inner) if isinstance(inner, Counted) else ()

    return list(within(nest))


def _without(body: Body, gone: Node) -> Body:
    return rewrite_nodes(body, lambda node: () if node is gone else (node,))


def _global_names(body: Body, context: Context) -> list[str]:
    return list(filter(context.is_global, dict.fromkeys(access.memlet.container for access in accesses_in(body))))


def _row(name: str, length: Index, context: Context) -> Alloc:
    lanes = context.settings.vector_width
    return context.buffer(f"{name}_local", context.data[name].dtype, context.capacity([length], lanes) * lanes, lanes)


def _reused_row(nest: Node, name: str, context: Context) -> tuple[Memlet, int] | None:
    """An element of the one line that all accesses lie in, with its dimension, if an outer loop repeats them."""
    found = [access for access in accesses(nest) if access.memlet.container == name]
    first = found[0].memlet
    moving = {k for each in found for k, index in enumerate(each.memlet.subset) if index is not first.subset[k]}
    moving |= {k for k, index in enumerate(first.subset) if not index.symbols.isdisjoint(nest.defines)}

    def is_repeated(access: Access) -> bool:
        used = [each.symbol in access.memlet.symbols for each in access.ranges]
        assigned = nest.defines - {each.symbol for each in access.ranges}
        is_regular = all(assigned.isdisjoint(each.start.symbols | each.stop.symbols) for each in access.ranges)
        return is_regular and not access.dynamic and used != sorted(used, reverse=True)

    return (first, moving.pop()) if len(moving) == 1 and any(map(is_repeated, found)) else None


def _cached(
    body: Body, name: str, first: Memlet, axis: int, before: list[Node], after: list[Node], context: Context
) -> Body:
    (nest,), data = body, context.data[name]
    boxes = [box.memlet for is_write in (False, True) if (box := propagate(nest, context.data, is_write).get(name))]
    lows, highs = (
        [box.first().subset[axis] for box in boxes],
        [box.first().subset[axis] + box.shape[axis] for box in boxes],
    )
    start = maximum(minimum(lows[0], lows[-1]), 0)
    length = minimum(maximum(highs[0], highs[-1]), data.shape[axis]) - start
    before.append(row := _row(name, length, context))

    def copy(is_back: bool) -> Body:
        def move(position: list[Index]) -> Body:
            subset = (*first.subset[:axis], start + position[0], *first.subset[axis + 1 :])
            ends = Memlet.element(name, subset), lane_of(row, position[0])
            return (Tasklet(ends[not is_back], Read(data.dtype, ends[is_back]), line=context.line),)

        return context.loops([length], move)

    before += copy(is_back=False)
    after += copy(is_back=True) if name in nest.writes else ()
    return redirect(body, name, lambda memlet: lane_of(row, memlet.subset[axis] - start))


def _in_registers(body: Body, rectangular: Mapping[str, Counted], context: Context) -> Body:
    """An element that stands still in a body is loaded once, before it, and stored once, after it."""
    whole, loads, stores = State(body), list[Node](), list[Node]()
    found = accesses_in(body)
    allocated = {node.container for node in walk(body) if isinstance(node, Alloc)}
    for element in dict.fromkeys(access.memlet for access in found) if not whole.open_labels else ():
        name = element.container
        if not context.is_global(name) or name in allocated or not element.symbols.isdisjoint(whole.defines):
            continue
        own = [access for access in found if access.memlet is element]
        is_written = name in whole.writes
        if is_written and any(each.memlet.container == name and each.memlet is not element for each in found):
            continue
        is_certain = any(not each.dynamic and all(r.symbol in rectangular for r in each.ranges) for each in own)
        is_plain = not any(each.ranges or each.wcr or each.dynamic for each in own) and not any(
            x.is_write for x in own[:-1]
        )
        if is_plain or not (is_certain or _is_in_bounds(element, context, rectangular)):
            continue
        dtype = context.data[name].dtype
        register = context.scalar(name, dtype)
        if not own[0].is_write or own[0].wcr or own[0].ranges or own[0].dynamic:
            loads.append(Tasklet(register, Read(dtype, element), line=context.line))
        stores += [Tasklet(element, Read(dtype, register), line=context.line)] * is_written
        body = redirect(body, name, lambda m, element=element, register=register: register if m is element else m)  # type: ignore[misc]
    inner = (
        replace(node, body=_in_registers(node.body, rectangular, context)) if isinstance(node, Counted) else node
        for node in body
    )
    return *loads, *inner, *stores


def _is_in_bounds(element: Memlet, context: Context, scopes: Mapping[str, Counted]) -> bool:
    """Whatever the conditions around it say."""
    pairs = zip(element.subset, context.data[element.container].shape, strict=True)
    walked = ((scopes.get(index.name or ""), extent) for index, extent in pairs)
    return all(scope and scope.start is ZERO and scope.stop is extent for scope, extent in walked)
