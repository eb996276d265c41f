"""Which containers may share memory."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cached_property

from sdfgjit.analysis.accesses import stores_in
from sdfgjit.analysis.swaps import kept_apart
from sdfgjit.analysis.uses import Uses
from sdfgjit.ir.bodies import find, walk
from sdfgjit.ir.nodes import PYTHON, Alloc, Bind, Body, Invocation, Node
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG


class Aliases:
    """Which containers may share memory, from points-to sets that disregard control flow.

    `references` are the containers that may point into another's memory, and `bound` those that one may point into.
    All that Python has been given, or can reach, is taken to be pointed into by the container `PYTHON`.
    """

    def __init__(self, sdfg: SDFG) -> None:
        self._arguments, self._body = sdfg.external, sdfg.body
        self._roots: dict[str, frozenset[str]] = {}
        for group in sdfg.overlapping:
            self._roots.update({name: self.roots(name) | group for name in group})
        # Each container on the left may point where the one on the right does.
        flows = [(bind.container, bind.source.container) for bind in find(Bind, sdfg.body)]
        if callbacks := list(find(Invocation, sdfg.body)):
            reached = [*sdfg.arguments, *(name for node in callbacks for name in (*node.lent, *node.shared))]
            flows += [(PYTHON, name) for name in reached if sdfg.data[name].is_array]
            flows += [(PYTHON, name) for name in sdfg.states]
            flows += [(name, PYTHON) for node in callbacks for name in node.shared]
        self.references = frozenset(target for target, _ in flows)
        self.bound = frozenset(source for _, source in flows)
        self._roots.update(dict.fromkeys(self.references, frozenset()))
        if callbacks:
            self._roots[PYTHON] = frozenset((PYTHON,))
        self._follow(flows)
        self.rooted = frozenset(self._roots)  # The containers whose roots may be others than themselves.
        self._sharing: dict[frozenset[str], frozenset[str]] = {}

    def _follow(self, flows: list[tuple[str, str]]) -> None:
        """Give each reference the roots of all that it may be pointed at."""
        sources, targets = defaultdict(list), defaultdict(list)
        for target, source in dict.fromkeys(flows):
            sources[target].append(source)
            targets[source].append(target)
        pending = deque(sources)
        waiting = set(pending)
        while pending:
            waiting.remove(name := pending.popleft())
            known, *others = self._roots[name], *map(self.roots, sources[name])
            found = others[0] if len(others) == 1 and not known else known.union(*others)
            if len(found) > len(known):
                self._roots[name] = found
                pending += [target for target in targets[name] if target not in waiting]
                waiting.update(targets[name])

    def roots(self, container: str) -> frozenset[str]:
        """The arguments and allocations that the container may point into."""
        return self._roots[container] if container in self._roots else frozenset((container,))

    def sharing(self, containers: Iterable[str]) -> frozenset[str]:
        """The containers, and all others that an access to them may touch where no `Bind` lies between."""
        containers = frozenset(containers)
        return containers.union(*map(self._sharing_with, containers & self._aliased)) if self._roots else containers

    @cached_property
    def _aliased(self) -> frozenset[str]:
        """The containers that may share memory with another."""
        return self.rooted.union(*self._by_roots) - self._sealed

    @cached_property
    def _by_roots(self) -> dict[frozenset[str], list[str]]:
        """The references and the overlapping arguments, grouped by their roots."""
        groups = defaultdict(list)
        for name, roots in self._roots.items():
            groups[roots].append(name)
        return groups

    def _sharing_with(self, container: str) -> frozenset[str]:
        """The containers that have a root in common with this one. Found on demand, as there may be very many."""
        roots = self.roots(container)
        if roots not in self._sharing:
            holders = [names for theirs, names in self._by_roots.items() if not roots.isdisjoint(theirs)]
            self._sharing[roots] = roots.union(*holders) - self._sealed
        return self._sharing[roots]

    def sharing_within(self, containers: Iterable[str], around: Iterable[Node]) -> frozenset[str]:
        """The containers that may alias the given ones, for accesses inside the nodes `around`.

        This is more precise than `sharing`: after `a, b = b, a` the two names still stand for different buffers,
        as long as none of those nodes binds anything.
        """
        if not self._kept_apart or any(node.contains(Bind) for node in around):
            return self.sharing(containers)
        return frozenset().union(*(self.sharing((name,)) - self._kept_apart.get(name, set()) for name in containers))

    @cached_property
    def _kept_apart(self) -> dict[str, frozenset[str]]:
        return kept_apart(self._body, self.roots) if self.references else {}

    def classes(self) -> dict[str, str]:
        """A representative for each container that ever shares memory. Any two that may share it have the same one."""
        groups: dict[str, set[str]] = {}
        for roots, names in self._by_roots.items():
            # No native load or store goes through `PYTHON`, and references that point nowhere share nothing.
            if references := [name for name in names if name != PYTHON]:
                for members in [[*roots, *references]] if roots else [[name] for name in references]:
                    _merge(groups, members)
        least = {id(group): min(group) for group in {id(group): group for group in groups.values()}.values()}
        return {name: least[id(group)] for name, group in groups.items()}

    def in_flight(self) -> frozenset[str]:
        """The containers whose memory a runtime may use while compiled code runs on."""
        lent = {name for call in find(RuntimeCall, self._body) if not call.is_confined for name in call.lent}
        return self.sharing(lent).union(*map(self.roots, lent))

    def is_shared(self, container: str) -> bool:
        """Whether the container may ever have another name, or be another name itself."""
        return container in self._roots or container in self.bound

    def visible(self, containers: Iterable[str]) -> frozenset[str]:
        """The arguments that the containers may point into."""
        return frozenset(root for name in containers for root in self.roots(name)) & self._arguments

    def are_exposed(self, containers: Iterable[str]) -> bool:
        """Whether Python may see one of the containers after an exception: in an argument, or through a callback."""
        sharing = self.sharing(containers)
        return PYTHON in sharing or not sharing.isdisjoint(self._arguments)

    def written_arguments(self, body: Body) -> frozenset[str]:
        """The arguments whose memory the body may store to, callbacks aside."""
        return self.visible({store.memlet.container for store in stores_in(body)} - {PYTHON})

    @cached_property
    def _sealed(self) -> frozenset[str]:
        """The transients that are only used by name until they are first bound or lent. Till then nothing sees them."""
        sealed = set()
        pending = [self._body] if self.bound else []
        while pending:
            nodes = pending.pop()
            pending += [body for x in nodes if x.BODIES and not self.bound.isdisjoint(x.writes) for body in x.bodies]
            if names := self.bound.intersection(node.container for node in nodes if isinstance(node, Alloc)):
                uses = Uses(nodes)
                for name in names & uses.allocations.keys():
                    publishes = [isinstance(user, (Bind, Invocation)) for user in uses.users(name)]
                    inner = walk(x for x in uses.users(name) if x.bodies and x.contains(Bind, Invocation))
                    is_published_inside = any(isinstance(x, (Bind, Invocation)) and name in x.touches for x in inner)
                    if publishes == sorted(publishes) and not is_published_inside:
                        sealed.add(name)
        return frozenset(sealed)


def _merge(groups: dict[str, set[str]], members: list[str]) -> None:
    """Make one group of those that the members are in. `groups` has the group of each name."""
    found = {id(group): group for group in [groups.get(name) or groups.setdefault(name, {name}) for name in members]}
    largest = max(found.values(), key=len)
    for group in found.values():
        if group is not largest:
            largest |= group
            groups.update(dict.fromkeys(group, largest))
