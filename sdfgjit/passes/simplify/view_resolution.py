"""Sends the accesses of a reshaped view to the array itself, so that maps fuse across the reshape."""

from collections.abc import Sequence

from sdfgjit.analysis.accesses import Access, accesses_in
from sdfgjit.analysis.dependence import touched
from sdfgjit.analysis.polyhedra import System
from sdfgjit.ir.bodies import redirect, walk
from sdfgjit.ir.data import Array, dense_strides
from sdfgjit.ir.expr import any_of, at_most
from sdfgjit.ir.index import ZERO, Index, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Bind, Body
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, addressed, rewrite_scopes


def resolve_views(sdfg: SDFG) -> SDFG:
    def rewrite(body: Body, outside: Outside) -> Body:
        # Last first, since a view may be the source of a later one.
        for position in reversed(range(len(body))):
            bind, before, after = body[position], body[:position], body[position + 1 :]
            if not (isinstance(bind, Bind) and isinstance(array := sdfg.data[bind.source.container], Array)):
                continue
            users = tuple(node for node in after if bind.container in node.reads or bind.container in node.writes)
            pinned = outside | touched(before) | addressed(sdfg.with_body(users))
            if bind.container not in pinned and is_legal(bind, array, after):
                if (moves := _moves(bind, array, users)) is not None:
                    body = before + redirect(after, bind.container, moves.__getitem__)
        return body

    return rewrite_scopes(sdfg, rewrite)


def is_legal(bind: Bind, array: Array, after: Body) -> bool:
    """Both names must keep their buffer, and the array must be dense."""
    if not array.shape or array.dtype != bind.data.dtype or len(array.order) != len(array.shape):
        return False
    moved = {node.container for node in walk(after) if isinstance(node, (Alloc, Bind))}
    is_steady = moved.isdisjoint((bind.container, bind.source.container))
    is_dense = array.strides == dense_strides(array.shape, array.order)
    return is_steady and is_dense


def is_worthwhile(accesses: Sequence[Access], moves: dict[Memlet, Memlet]) -> bool:
    """A product of symbols in an index would hide from the dependence tests which elements a store leaves alone."""
    is_affine = all(len(monomial) == 1 for new in moves.values() for i in new.subset for monomial, _ in i.terms)
    return is_affine or not any(access.is_write for access in accesses)


def _moves(bind: Bind, array: Array, after: Body) -> dict[Memlet, Memlet] | None:
    uses = [access for access in accesses_in(after) if access.memlet.container == bind.container]
    moves = {}
    for access in uses:
        moves[access.memlet] = moved = _in_array(access.memlet, bind, array)
        # An index that ran past the end of its axis would name an element under a second subset.
        if not all(_stays_within(moved.subset[k], array.shape[k], access, bind) for k in array.order[1:]):
            return None
    return moves if is_worthwhile(uses, moves) else None


def _in_array(element: Memlet, bind: Bind, array: Array) -> Memlet:
    """The same address, with each term of it on the slowest axis whose stride divides it."""
    subset = list(bind.source.subset)
    for index, stride in zip(element.subset, bind.data.strides, strict=True):
        for term in (*(Index((each,), 0) for each in index.terms), as_index(index.offset)):
            for axis in array.order:
                ratio = stride.exact_quotient(array.strides[axis])
                if share := term * ratio if ratio else (term * stride).exact_quotient(array.strides[axis]):
                    subset[axis] += share
                    break
    return Memlet.element(bind.source.container, subset)


def _stays_within(index: Index, extent: Index, access: Access, bind: Bind) -> bool:
    system = System()
    spans = [(symbol(name), start, stop) for name, start, stop in access.ranges]
    spans += [(each, ZERO, size) for each, size in zip(access.memlet.subset, bind.data.shape, strict=True)]
    for value, start, stop in spans:
        system.relate(start, "<=", value)
        system.relate(value, "<", stop)
    system.require(any_of(at_most(index, -1), at_most(extent, index)))
    return system.is_empty()
