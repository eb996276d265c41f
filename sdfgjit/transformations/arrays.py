"""Removing and adding copies of arrays."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.propagation import box, walked_axes
from sdfgjit.errors import Refused
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import map_nest, perfect_nest, redirect, renamed, rewrite_nodes, walk
from sdfgjit.ir.data import Array, DType, Storage
from sdfgjit.ir.expr import Read, constant, negation
from sdfgjit.ir.index import ZERO, Index, maximum, minimum
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import addressed, copy_into
from sdfgjit.transformations.matching import Match, Transformation


class RedundantArray(Transformation):
    """Removes a copy, and the transient on one side of it: its users then work on the other side."""

    pattern = (Map,)
    repeats = True

    def _apply(self, match: Match) -> SDFG:
        (copy,), reasons = match.nodes, []
        maps, inner = perfect_nest(copy, Map)
        if (
            len(inner) != 1
            or not isinstance(store := inner[0], Tasklet)
            or store.wcr
            or not isinstance(store.value, Read)
        ):
            raise Refused("it is not a plain copy")
        sides = store.output, store.value.memlet
        for own, other in (sides, sides[::-1]):
            try:
                return _without(match, maps, own, other, own is store.output)
            except Refused as refused:
                reasons.append(f"`{own.container}` {refused}")
        raise Refused(", and ".join(reasons))


def _without(match: Match, maps: Sequence[nodes.Counted], own: Memlet, other: Memlet, is_target: bool) -> SDFG:
    sdfg, name, body, (position,) = match.sdfg, own.container, match._body, match._span
    allocations = [node for node in walk(sdfg.body) if isinstance(node, Alloc) and node.container == name]
    if len(allocations) != 1 or allocations[0] not in body or name == other.container:
        raise Refused("is not a transient of this scope")
    if name in addressed(sdfg) or match.dependences.aliases.is_shared(name):
        raise Refused("is returned, reshaped, or handed to a library or to Python")
    walked, shape = walked_axes(maps, own), allocations[0].data.shape
    if not walked or any(
        (each.start + shift, each.stop + shift) != (ZERO, n) for (each, shift), n in zip(walked, shape, strict=True)
    ):
        raise Refused("is not copied whole")
    users = [k for k, node in enumerate(body) if name in node.reads | node.writes and node is not allocations[0]]
    if position != (users[0] if is_target else users[-1]):
        raise Refused(f"is also used {'before' if is_target else 'after'} the copy")
    stretch = [node for k, node in enumerate(body) if users[0] <= k <= users[-1] and k != position]
    if is_target:
        if any(name in node.writes or other.container in match.dependences.changes(node) for node in stretch):
            raise Refused(f"or `{other.container}` changes while it is in use")
    else:
        sharing = match.dependences.aliases.sharing([other.container])
        if any(node.raises or node.jumps or not sharing.isdisjoint(node.reads | node.writes) for node in stretch):
            raise Refused(f"is computed while `{other.container}` is in use, or by something that may raise")
        if not nodes.State(tuple(stretch)).defines.isdisjoint(other.symbols):
            raise Refused("is computed before its destination is known")
    view = other.substitute(
        {each.symbol: axis - shift for (each, shift), axis in zip(walked, axes(len(shape)), strict=True)}
    )
    rest = tuple(node for k, node in enumerate(body) if k != position and node is not allocations[0])
    whole = Memlet(other.container, view.subset, shape)
    return sdfg.with_body(match._in_place(redirect(rest, name, lambda memlet: whole.view(memlet.subset, memlet.shape))))


class LocalStorage(Transformation):
    """Each iteration of a map gets its own copy of the part of `array` that it touches, and copies its writes back."""

    pattern = (Map,)

    def __init__(self, array: str) -> None:
        self.array = array

    def rewrite(self, match: Match) -> Iterable[Node]:
        (node,), name, names = match.nodes, self.array, match.sdfg.names
        found = [access for access in accesses_in(node.body) if access.memlet.container == name]
        if not found or not (data := match.sdfg.data[name]).shape or name in allocated_in(node.body):
            raise Refused(f"it touches no outer array `{name}`")
        if not match.dependences.aliases.sharing([name]).isdisjoint((node.reads | node.writes) - {name}):
            raise Refused(f"`{name}` may share memory with another array in it")
        if name in addressed(match.sdfg.with_body(node.body)):
            raise Refused(f"a library node in it depends on the layout of `{name}`")
        spans = zip(*(box(access, nodes.State(node.body).defines) for access in found), strict=True)
        hull = [
            (reduce(minimum, (low or ZERO for low, _ in own)), reduce(maximum, (high or n - 1 for _, high in own)) + 1)
            for own, n in zip(spans, data.shape, strict=True)
        ]
        if name in node.writes and (node.raises or _overlaps(_box(name, hull), data.dtype, match)):
            raise Refused(f"the parts of `{name}` that its iterations would copy back may overlap, or it may raise")
        # An access in a branch or an empty range need not exist.
        starts = [maximum(start, 0) for start, _ in hull]
        stops = [maximum(minimum(stop, n), start) for start, (_, stop), n in zip(starts, hull, data.shape, strict=True)]
        part = _box(name, list(zip(starts, stops, strict=True)))
        local = Alloc(names.fresh(f"{name}.local"), Array.dense(data.dtype, part.shape), line=node.line)

        def moved(memlet: Memlet) -> Memlet:
            return Memlet(local.container, tuple(map(operator.sub, memlet.subset, starts)), memlet.shape)

        body = [local, copy_into(local, part, names), *redirect(node.body, name, moved)]
        if name in node.writes:
            position = [match.new_symbol("i") for _ in starts]
            store = Tasklet(
                part.at(position), Read(data.dtype, Memlet.element(local.container, position)), line=node.line
            )
            body.append(map_nest(position, part.shape, store))
        return (replace(node, body=tuple(body)),)


def _box(name: str, spans: Sequence[tuple[Index, Index]]) -> Memlet:
    subset = (start + axis for (start, _), axis in zip(spans, axes(len(spans)), strict=True))
    return Memlet(name, tuple(subset), tuple(stop - start for start, stop in spans))


def _overlaps(part: Memlet, dtype: DType, match: Match) -> bool:
    """Whether storing all of the part would race, in the map or in one around it."""
    (node,), position = match.nodes, [match.new_symbol("i") for _ in part.shape]
    store = map_nest(position, part.shape, Tasklet(part.at(position), constant(0, dtype)))
    others = frozenset(match.sdfg.data) - {part.container}
    body = match._in_place((*match._body, replace(node, body=(store,))))
    for position_in_body, arm in match._path:
        scope = body[position_in_body]
        is_private = part.container in allocated_in([scope])
        if isinstance(scope, Map) and not is_private and match.dependences.carries([scope], scope.body, others):
            return True
        body = scope.bodies[arm]
    return match.dependences.carries([node], (store,), others)


class CopyToDevice(Transformation):
    """The work moves to transients in device storage. Arguments are copied in first, and back however it ends."""

    def rewrite(self, match: Match) -> Iterable[Node]:
        sdfg = match.sdfg
        body, end = (
            (sdfg.body[:-1], sdfg.body[-1:])
            if sdfg.body and isinstance(sdfg.body[-1], nodes.Return)
            else (sdfg.body, ())
        )
        whole, aliases = nodes.State(body), Aliases(sdfg)
        arrays = {
            name: data
            for name, data in sdfg.arguments.items()
            if isinstance(data, Array) and data.storage is not Storage.DEVICE and name in whole.reads | whole.writes
        }
        if whole.contains(nodes.Return, nodes.Callback, nodes.NestedSDFG):
            raise Refused("it returns early, or has callbacks or recursion, which would not see the copies")
        for name in (
            name for name in arrays if aliases.is_shared(name) and (sdfg.overlapping or whole.contains(nodes.Bind))
        ):
            raise Refused(f"`{name}` is reshaped, or overlaps another argument")
        if not arrays or any(isinstance(node, Alloc) and node.data.storage is Storage.DEVICE for node in body):
            raise Refused("it has no array left on the host")
        before: list[Node] = []
        written: list[tuple[Alloc, Memlet]] = []
        for name, data in arrays.items():
            layout = replace(Array.dense(data.dtype, data.shape, data.order), lanes=data.lanes, location=data.location)
            device = Alloc(sdfg.names.fresh(f"{name}.device"), layout)
            before += [device, copy_into(device, Memlet.whole(name, data.shape), sdfg.names)]
            if name in whole.writes:
                written.append((Alloc(name, data), Memlet.whole(device.container, data.shape)))
            body = renamed(body, name, device.container)

        def copies_back() -> Body:
            return tuple(copy_into(host, copy, sdfg.names) for host, copy in written)

        body = _before_each_failure(body, copies_back) if written else body
        return (*rewrite_nodes((*before, *body), _on_device), *copies_back(), *end)


def _before_each_failure(body: Body, make: Callable[[], Body]) -> Body:
    """The body, in which the nodes that `make` gives run before any exception is raised."""

    def rewrite(node: Node) -> Body:
        match node:
            case nodes.Check():
                raising = nodes.Raise(node.failure, line=node.line)
                return (nodes.Branch(negation(node.condition), (*make(), raising), line=node.line),)
            case nodes.Raise():
                return (*make(), node)
            case Map() if node.contains(nodes.Raise):  # Its iterations are no longer independent.
                return (nodes.Loop(node.symbol, node.start, node.stop, node.body, line=node.line),)
            case nodes.State() if node.contains(nodes.Raise):
                return node.body
        return (node,)

    return rewrite_nodes(body, rewrite)


def _on_device(node: Node) -> Body:
    if isinstance(node, Alloc) and node.data.storage is Storage.HEAP:
        return (replace(node, data=replace(node.data, storage=Storage.DEVICE)),)
    return (node,)
