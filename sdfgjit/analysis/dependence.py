"""The dependence queries behind every legality test. "Cannot tell" counts as a dependence."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Literal

from sdfgjit.analysis.accesses import Access, Range, accesses_in, accesses_to, stores_in
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.polyhedra import System
from sdfgjit.ir.bodies import find
from sdfgjit.ir.index import ONE, Index, symbol
from sdfgjit.ir.nodes import Alloc, Bind, Body, Counted, Free, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG

# A number n stands for "more than n apart".
Relation = Literal["<", ">", "!=", "=", "*"] | int
# The scopes around two accesses, each with the relation between the first's and the second's value of its symbol.
Scopes = Sequence[tuple[Counted, Relation]]
_Relations = tuple[tuple[Range, Relation], ...]
# The elements that a subset names, as its symbols go through their ranges.
_Elements = tuple[tuple[Index, ...], tuple[Range, ...]]


class Dependences:
    """The dependence queries for one SDFG. A *conflict* is two accesses to one element, of which one is a write."""

    def __init__(self, sdfg: SDFG) -> None:
        self.aliases = Aliases(sdfg)
        self._changes: dict[Node, frozenset[str]] = {}
        self._commuting: dict[tuple[Node, Node], bool] = {}

    def commute(self, first: Node, second: Node) -> bool:
        """Whether two nodes of one body may run in either order."""
        if (known := self._commuting.get((first, second))) is None:
            known = self._commuting[first, second] = self._commute(first, second)
        return known

    def _commute(self, first: Node, second: Node) -> bool:
        if not (first.defines.isdisjoint(second.symbols) and second.defines.isdisjoint(first.symbols)):
            return False
        for one, other in ((first, second), (second, first)):
            if one.jumps and not isinstance(other, Alloc):
                return False
            # Stores before an exception stay visible, and a check may be what makes a later access safe.
            if one.raises and not (isinstance(other, Alloc) and other is first):
                if other is second or other.raises or self.aliases.are_exposed(other.writes):
                    return False
        if self.changes(first).isdisjoint(second.touches) and self.changes(second).isdisjoint(first.reads):
            return True
        if first.contains(Alloc, Bind, Free) or second.contains(Alloc, Bind, Free):
            return False
        return not self.conflict((first,), (second,))

    def changes(self, node: Node) -> frozenset[str]:
        """The containers whose reads may not move across the node. Binding one lets later references write to it."""
        if (known := self._changes.get(node)) is None:
            published = [bind.source.container for bind in find(Bind, (node,))]
            known = self._changes[node] = self.aliases.sharing_within(node.writes.union(published), (node,))
        return known

    def keeps_inputs(self, node: Node, others: Iterable[Node]) -> bool:
        """Whether none of the others may change a container that the node reads."""
        return all(node.reads.isdisjoint(self.changes(other)) for other in others)

    def carries(self, scopes: Sequence[Counted], body: Body, private: frozenset[str] = frozenset()) -> bool:
        """Whether two iterations of the last of the nested scopes conflict, within one iteration of the others."""
        same: Scopes = [(scope, "=") for scope in scopes[:-1]]
        return self.conflict(body, body, [*same, (scopes[-1], "<")], private)

    def reach(self, first: Counted, second: Counted, private: frozenset[str], longest: int) -> int | None:
        """The greatest distance between two conflicting iterations of two scopes that have the same symbol.

        It is -1 if no iterations conflict, and None if the distance may be more than `longest`.
        """
        for distance in range(-1, longest + 1):
            if not any(self.conflicts((first,), (second,), [(first, distance)], private, commuting=False)):
                return distance
        return None

    def conflict(self, first: Body, second: Body, scopes: Scopes = (), ignoring: frozenset[str] = frozenset()) -> bool:
        """Whether `conflicts` has any pair."""
        return next(self.conflicts(first, second, scopes, ignoring), None) is not None

    def conflicts(
        self, first: Body, second: Body, scopes: Scopes = (), ignoring: Container[str] = (), commuting: bool = True
    ) -> Iterator[tuple[Access, Access]]:
        """Pairs of accesses that may touch one element, at least one of them writing.

        Both bodies run inside all of `scopes`; each relation holds between the first's and the second's value of
        that scope's symbol. With `commuting`, two writes with the same WCR do not count.
        """
        around, by_container = (*first, *second, *(scope for scope, _ in scopes)), defaultdict(list)
        for access in accesses_in(second):
            by_container[access.memlet.container].append(access)
        # For each container of the first body, the second's accesses to its memory, and the writes among them.
        rivals: dict[str, tuple[list[Access], list[Access]]] = {}
        local, relations = None, _relations(scopes)
        for one in accesses_in(self._related(first, second) if len(first) > len(second) else first):
            name = one.memlet.container
            if name in ignoring:
                continue
            if name not in rivals:
                containers = sorted(by_container.keys() & self.aliases.sharing_within((name,), around))
                found = [other for container in containers for other in by_container[container]]
                rivals[name] = found, [other for other in found if other.is_write]
            for other in rivals[name][not one.is_write]:
                if other.memlet.container != name:  # Nothing is known of where the two point in their buffer.
                    yield one, other
                elif not (commuting and one.wcr and one.wcr == other.wcr):
                    if local is None:
                        local = frozenset(x.symbol for x, _ in scopes).union(*[x.defines for x in first + second])
                    if _may_meet(one, other, relations, local):
                        yield one, other

    def _related(self, first: Body, second: Body) -> list[Node]:
        """The nodes of the first body that share memory with the second, to which one of the two writes."""
        used, written = self.aliases.sharing(touched(second)), self.aliases.sharing(State(second).writes)
        return [node for node in first if not (used.isdisjoint(node.writes) and written.isdisjoint(node.reads))]


def allocated_in(body: Iterable[Node]) -> frozenset[str]:
    """The containers that a body allocates, at any depth."""
    return frozenset(node.container for node in find(Alloc, body))


def private_to(body: Body, scalars: Iterable[str]) -> frozenset[str]:
    """What each iteration of a map with this body has for itself: its allocations, and scalars that it sets."""
    assigned = {store.memlet.container for store in stores_in(body) if not store.wcr}
    return allocated_in(body) | assigned.intersection(scalars)


def stores_in_one_place(scope: Counted, private: frozenset[str]) -> bool:
    """Whether all iterations store to the same shared elements without a WCR. A map may, only if it has at most one."""
    stores = (each for each in stores_in(scope.body) if not each.wcr and each.memlet.container not in private)
    return any(scope.symbol not in store.symbols for store in stores)


def private_axis(scope: Counted, container: str) -> int | None:
    """An axis on which all accesses of one iteration have the same index, and no two iterations do. Or None."""
    subsets = [access.memlet.subset for access in accesses_to(container, [scope])]
    for axis, (index, *others) in enumerate(zip(*subsets, strict=True)):
        slope = index.coefficient(scope.symbol)
        is_own = index.symbols & scope.defines == {scope.symbol} and slope is not None and slope.is_constant
        if is_own and all(other is index for other in others):
            return axis
    return None


def may_overwrite(body: Body, new: str, old: str, scopes: Sequence[Counted] = ()) -> bool:
    """Whether, with both arrays in one buffer, an element of `old` could be used after that of `new`."""
    same: list[tuple[Counted, Relation]] = [(scope, "=") for scope in scopes]
    local = frozenset(scope.symbol for scope in scopes) | State(body).defines

    def meet(first: Body, second: Body, relations: Scopes) -> bool:
        pairs = product(accesses_to(new, first), accesses_to(old, second))
        return any(_may_meet(one, other, _relations(relations), local) for one, other in pairs)

    for position, node in enumerate(body):
        if new not in node.touches:
            continue
        if meet((node,), body[position + 1 :], same):
            return True
        if old not in node.touches:
            continue
        if isinstance(node, Counted):
            across: Relation = "!=" if isinstance(node, Map) else "<"
            is_across_iterations = meet(node.body, node.body, [*same, (node, across)])
            if is_across_iterations or may_overwrite(node.body, new, old, [*scopes, node]):
                return True
        elif isinstance(node, Tasklet):  # It reads before it writes.
            if node.wcr or new in node.reads or old in node.writes:
                return True
        elif meet((node,), (node,), same):
            return True
    return False


def touched(body: Body) -> frozenset[str]:
    """The containers that the body reads or writes."""
    return frozenset().union(*[node.touches for node in body])


def _relations(scopes: Scopes) -> _Relations:
    return tuple([(Range(scope.symbol, scope.start, scope.stop), relation) for scope, relation in scopes])


def _may_meet(one: Access, other: Access, relations: _Relations, local: frozenset[str]) -> bool:
    """Whether two accesses to one container may touch the same element. Each has its own `local` symbols."""
    if not one.memlet.subset and not other.memlet.subset:
        return True
    return _may_overlap((one.memlet.subset, one.domain), (other.memlet.subset, other.domain), relations, local)


@lru_cache(maxsize=4096)
def _may_overlap(one: _Elements, other: _Elements, relations: _Relations, local: frozenset[str]) -> bool:
    """Whether two sets of elements may have one in common. The arrays of a nest mostly ask the same questions."""
    (our_subset, our_domain), (their_subset, their_domain) = one, other
    local = local.union([each.symbol for each in our_domain + their_domain])
    pairs = list(zip(our_subset, their_subset, strict=True))
    distinct = {scope.symbol for scope, relation in relations if relation in ("<", ">", "!=")}
    same = {scope.symbol for scope, relation in relations if relation == "="}
    # Most pairs can be told apart on one axis.
    for left, right in pairs:
        if left.terms != right.terms:
            continue
        varying = (left.symbols & local) - same
        if not varying and left.offset != right.offset:
            return False
        for scope, apart in relations:
            if isinstance(apart, int) and varying == {scope.symbol}:
                if left.coefficient(scope.symbol) is ONE and abs(left.offset - right.offset) <= apart:
                    return False
        if left is right and len(varying) == 1 and varying <= distinct:
            slope = left.coefficient(*varying)
            if slope is not None and slope.is_constant:
                return False
    system = System()
    # The second access has its own, primed, value of each local symbol.
    around = tuple([scope for scope, relation in relations if not isinstance(relation, int)])
    for domain, primed in ((our_domain, frozenset[str]()), (their_domain, local)):
        for name, start, stop in around + domain:
            system.confine(symbol(name), start, stop, primed)
    for scope, relation in relations:
        if isinstance(relation, int):
            system.separate(symbol(scope.symbol), relation, local)
        elif relation != "*":
            system.relate(symbol(scope.symbol), relation, symbol(scope.symbol), local)
    for left, right in pairs:
        system.relate(left, "=", right, local)
    return not system.is_empty()
