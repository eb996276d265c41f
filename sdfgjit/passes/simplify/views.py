"""ViewResolution and ViewHoisting: references that stand in the way of fusion and of maps.

ViewResolution sends the accesses of a reshaped view to the array itself, so that maps fuse across the reshape:

    bind pairs: float64[n, 2] to a[0]           ->    map i in 0:n:
    map i in 0:n:                                       out[i] = a[2*i] - a[2*i + 1]
      out[i] = pairs[i, 0] - pairs[i, 1]

ViewHoisting binds once, with an axis for the trips, a view that a loop binds on each. The loop may then become a map:

    loop i in 0:n:                              ->    bind flat: float64[n, k*m] to a[0, 0, 0]
      bind flat: float64[k*m] to a[i, 0, 0]           loop i in 0:n:
      out[i] = flat[1]                                  out[i] = flat[i, 1]
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sdfgjit.analysis.accesses import Access, accesses_to
from sdfgjit.analysis.bounds import follows
from sdfgjit.analysis.uses import Uses
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import find, redirect, with_axes
from sdfgjit.ir.data import Array, Data, Reference, dense_strides
from sdfgjit.ir.expr import in_bounds
from sdfgjit.ir.index import Index, as_index, maximum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Bind, Body, Loop, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.exits import with_exits_as_checks
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside, addressed


def resolve_views(context: PassContext) -> SDFG:
    """The pass ViewResolution."""

    def rewrite(body: Body, outside: Outside) -> Body:
        nodes, uses, resolved = list(body), context.uses(body), set[int]()
        last_rebound = {name: position for position, node in enumerate(body) for name in _rebound((node,))}
        for position, bind in reversed(list(enumerate(body))):
            if isinstance(bind, Bind) and isinstance(array := context.data[bind.source.container], Array):
                with context.attempt(bind):
                    first, *later = uses.positions(bind.container)
                    users = [nodes[k] for k in later]
                    require(first == position and bind.container not in outside, "the reference is also used elsewhere")
                    require(bind.container not in addressed(users), "the view is returned, bound or passed on")
                    is_steady = all(last_rebound.get(name, position) <= position for name in bind.touches)
                    require(is_steady, "the view or its array gets another buffer")
                    moved = redirect(tuple(users), bind.container, _moves(bind, array, users).__getitem__)
                    for k, user in zip(later, moved, strict=True):
                        nodes[k] = user
                    resolved.add(position)
        return tuple(node for position, node in enumerate(nodes) if position not in resolved)

    return context.rewrite_bodies(rewrite, holding=Bind)


def hoist_views(context: PassContext) -> SDFG:
    """The pass ViewHoisting."""
    data = dict(context.data)

    def rewrite(loop: Loop, outside: Outside) -> Iterator[Node]:
        if loop.contains(Bind):
            usual = with_exits_as_checks(loop)
            require_plain(usual, may_raise=True)
            require(not any(node.bodies and node.contains(Bind) for node in usual.body), "an inner scope binds too")
        while bind := next((node for node in loop.body if isinstance(node, Bind)), None):
            require(bind.container not in outside, f"`{bind.container}` outlives a trip")
            strides = _stride_of_trips(loop, bind, context.uses(loop.body), data), *bind.data.strides
            name = context.names.fresh(bind.container)
            data[name] = stacked = Reference(bind.data.dtype, (maximum(loop.extent, 0), *bind.data.shape), strides)
            yield Bind(name, stacked, bind.source.substitute({loop.symbol: loop.start}), line=bind.line)
            rest = tuple(node for node in loop.body if node is not bind)
            loop = replace(loop, body=with_axes(rest, bind.container, name, [symbol(loop.symbol) - loop.start]))
        yield loop

    return context.rewrite_scopes(Loop, rewrite)


def _rebound(body: Body) -> set[str]:
    """The containers that get another buffer in the body."""
    return {node.container for node in find(Alloc, body)} | {node.container for node in find(Bind, body)}


def _moves(bind: Bind, array: Array, users: list[Node]) -> dict[Memlet, Memlet]:
    """For each element of the view that the users touch, the same element of the array."""
    require(array.dtype == bind.data.dtype, "the view has another dtype")
    has_order = array.shape and len(array.order) == len(array.shape)
    require(has_order and array.strides == dense_strides(array.shape, array.order), "the array is not dense")
    found = accesses_to(bind.container, users)
    moves = {}
    for access in found:
        moves[access.memlet] = moved = _in_array(access.memlet, bind, array)
        # An index that ran past the end of its axis would name an element under a second subset.
        is_within = all(_stays_within(moved.subset[k], array.shape[k], access, bind) for k in array.order[1:])
        require(is_within, f"{access.memlet} may run across an axis of the array")
    is_affine = all(len(monomial) == 1 for new in moves.values() for i in new.subset for monomial, _ in i.terms)
    is_read_only = not any(access.is_write for access in found)
    require(is_affine or is_read_only, "a product of symbols would hide which elements a store leaves alone")
    return moves


def _in_array(element: Memlet, bind: Bind, array: Array) -> Memlet:
    """The array's element at the same address, with each term on the slowest axis whose stride divides it."""
    subset = list(bind.source.subset)
    for index, stride in zip(element.subset, bind.data.strides, strict=True):
        for term in (*(Index((each,), 0) for each in index.terms), as_index(index.offset)):
            for axis in array.order:
                ratio = stride.exact_quotient(array.strides[axis])
                share = term * ratio if ratio else (term * stride).exact_quotient(array.strides[axis])
                if share:
                    subset[axis] += share
                    break
    return Memlet.element(bind.source.container, subset)


def _stays_within(index: Index, extent: Index, access: Access, bind: Bind) -> bool:
    """Whether the index is within the extent wherever the access is within its ranges and the view's shape."""
    is_in_view = in_bounds(access.memlet.subset, bind.data.shape)
    return follows(in_bounds([index], [extent]), access.ranges, [is_in_view])


def _stride_of_trips(loop: Loop, bind: Bind, uses: Uses, data: Mapping[str, Data]) -> Index:
    """The number of elements by which the view moves on each trip."""
    source = data[bind.source.container]
    # The trips' views may overlap.
    is_only_read = uses.users(bind.container)[0] is bind and uses.writers(bind.container) == [bind]
    require(is_only_read, "the view is stored to, or used before it is bound")
    require(bind.source.container not in _rebound(loop.body), "the array gets another buffer on each trip")
    require(source.dtype == bind.data.dtype, "the view has another dtype")
    stride = bind.source.address(source.strides).coefficient(loop.symbol)
    if stride and bind.data.symbols.isdisjoint(loop.defines) and bind.source.symbols & loop.defines <= {loop.symbol}:
        return stride
    raise Refused("the view does not move evenly, or changes its shape")
