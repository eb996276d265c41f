"""Removing and adding copies of arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import permutations

from sdfgjit.analysis.accesses import accesses_to
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.propagation import by_position, clamped, hull, whole_walk
from sdfgjit.errors import Refused
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import as_loop, find, redirect, renamed, rewrite_kind, rewrite_nodes
from sdfgjit.ir.data import Array, Storage
from sdfgjit.ir.expr import Read, negation
from sdfgjit.ir.index import maximum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.refusals import plain_store, require
from sdfgjit.passes.primitives.scopes import addressed, copy_into
from sdfgjit.transformations.matching import Match, Transformation


class RedundantArray(Transformation):
    """Removes a copy, and the transient on one side of it: its users then work on the other side."""

    pattern = (Map,)
    repeats = True

    def _apply(self, match: Match) -> SDFG:
        (copy,), reasons = match.nodes, []
        maps, store = plain_store(copy, "it is not a plain copy")
        if not isinstance(store.value, Read):
            raise Refused("it is not a plain copy")
        for own, other in permutations((store.output, store.value.memlet)):
            try:
                return _without(match, maps, own, other, own is store.output)
            except Refused as refused:
                reasons.append(f"`{own.container}` {refused}")
        raise Refused(", and ".join(reasons))


def _without(match: Match, maps: Sequence[nodes.Counted], own: Memlet, other: Memlet, is_target: bool) -> SDFG:
    """The SDFG without the matched copy, and without the container of `own`, which is its target or its source."""
    name, context, body, (position,) = own.container, match._context, match._body, match._span
    allocations = [node for node in find(Alloc, match.sdfg.body) if node.container == name]
    is_transient = len(allocations) == 1 and allocations[0] in body and name != other.container
    require(is_transient, "is not a transient of this scope")
    is_addressed = name in context.addressed or context.aliases.is_shared(name)
    require(not is_addressed, "is returned, reshaped, or handed to a library or to Python")
    shape = allocations[0].data.shape
    if (walks := whole_walk(maps, own, shape)) is None:
        raise Refused("is not copied whole")
    users = context.uses(body).positions(name)
    stretch = nodes.State(tuple(body[k] for k in range(users[0], users[-1] + 1) if k != position))
    if is_target:
        require(position == users[0], "is also used before the copy")
        is_steady = all(other.container not in context.dependences.changes(node) for node in stretch.body)
        require(is_steady and name not in stretch.writes, f"or `{other.container}` changes while it is in use")
    else:
        require(position == users[-1], "is also used after the copy")
        is_apart = stretch.touches.isdisjoint(context.aliases.sharing([other.container]))
        reason = f"is computed while `{other.container}` is in use, or by something that may raise"
        require(is_apart and not (stretch.raises or stretch.jumps), reason)
        require(stretch.defines.isdisjoint(other.symbols), "is computed before its destination is known")
    rest = tuple(node for k, node in enumerate(body) if k != position and node is not allocations[0])
    view = by_position(other, walks, shape)
    return match.sdfg.with_body(match._in_place(redirect(rest, name, lambda old: view.view(old.subset, old.shape))))


class LocalStorage(Transformation):
    """Each iteration of a map gets its own copy of the part of `array` that it touches, and copies its writes back."""

    pattern = (Map,)

    def __init__(self, array: str) -> None:
        self.array = array

    def rewrite(self, match: Match) -> Iterable[Node]:
        (node,), name = match.nodes, self.array
        found = accesses_to(name, node.body)
        is_outer_array = found and match.sdfg.data[name].shape and name not in allocated_in(node.body)
        require(is_outer_array, f"it touches no outer array `{name}`")
        is_apart = match.dependences.aliases.sharing([name]) & node.touches == {name}
        require(is_apart, f"`{name}` may share memory with another array in it")
        require(name not in addressed(node.body), f"a library node in it depends on the layout of `{name}`")
        data, rewriter = match.sdfg.data[name], match._context.rewriter(node.line)
        outline = hull(found, data, nodes.State(node.body).defines)
        if name in node.writes and (node.raises or _overlaps(outline, match)):
            raise Refused(f"the parts of `{name}` that its iterations would copy back may overlap, or it may raise")
        part = Memlet.box(name, [(start, maximum(stop, start)) for start, stop in clamped(outline, data)])
        local = rewriter.array(f"{name}.local", data.dtype, part.shape)
        copy = Memlet.whole(local.container, part.shape)
        on_local = redirect(node.body, name, lambda old: old.moved(local.container, part.first().subset))
        body = local, rewriter.fill(copy, part), *on_local
        return (replace(node, body=(*body, rewriter.fill(part, copy)) if name in node.writes else body),)


def _overlaps(part: Memlet, match: Match) -> bool:
    """Whether storing all of the part would race, in the map or in one around it."""
    (node,), store = match.nodes, match._context.rewriter(None).fill(part, 0)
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
        returns = bool(sdfg.body) and isinstance(sdfg.body[-1], nodes.Return)
        body, end = (sdfg.body[:-1], sdfg.body[-1:]) if returns else (sdfg.body, ())
        whole = nodes.State(body)
        arrays = {
            name: data
            for name, data in sdfg.arguments.items()
            if isinstance(data, Array) and data.storage is not Storage.DEVICE and name in whole.touches
        }
        if whole.contains(nodes.Return, nodes.Callback, nodes.NestedSDFG):
            raise Refused("it returns early, or has callbacks or recursion, which would not see the copies")
        for name in arrays if sdfg.overlapping or whole.contains(nodes.Bind) else ():
            is_shared = match.dependences.aliases.is_shared(name)
            require(not is_shared, f"`{name}` is reshaped, or overlaps another argument")
        is_moved = any(isinstance(node, Alloc) and node.data.storage is Storage.DEVICE for node in body)
        require(arrays and not is_moved, "it has no array left on the host")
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
        return (*rewrite_kind((*before, *body), Alloc, _on_device), *copies_back(), *end)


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
                return (as_loop(node),)
            case nodes.State() if node.contains(nodes.Raise):
                return node.body
        return (node,)

    return rewrite_nodes(body, rewrite)


def _on_device(node: Alloc) -> Body:
    """The allocation, with device storage if it is on the heap."""
    return (node.in_storage(Storage.DEVICE) if node.data.storage is Storage.HEAP else node,)
