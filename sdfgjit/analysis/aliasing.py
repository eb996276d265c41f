"""Which containers may share memory."""

from collections import defaultdict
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
        growing = True
        while growing:
            growing = False
            for target, source in flows:
                if not (found := self.roots(source)) <= self._roots[target]:
                    self._roots[target] |= found
                    growing = True
        holders: defaultdict[str, set[str]] = defaultdict(set)
        for name, roots in self._roots.items():
            for root in roots:
                holders[root] |= {name, root}
        sealed = self._sealed(sdfg.body) if flows else set()
        self._sharing = {
            name: frozenset(other for root in self.roots(name) for other in holders[root]) - sealed
            for name in {*self._roots, *holders} - sealed
        }

    def roots(self, container: str) -> frozenset[str]:
        """The arguments and allocations that the container may point into."""
        return self._roots.get(container, frozenset((container,)))

    def sharing(self, containers: Iterable[str]) -> frozenset[str]:
        """The containers, and all others that an access to them may touch where no `Bind` lies between."""
        containers = frozenset(containers)
        return containers.union(*(self._sharing[name] for name in containers & self._sharing.keys()))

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
        groups: list[frozenset[str]] = []
        for name, roots in self._roots.items():
            if name == PYTHON:  # No native load or store goes through it.
                continue
            joined = [group for group in groups if not group.isdisjoint(roots)]
            groups = [group for group in groups if group not in joined] + [roots.union({name}, *joined)]
        return {name: min(group) for group in groups for name in group}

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
        return not self.sharing(containers).isdisjoint({*self._arguments, PYTHON})

    def written_arguments(self, body: Body) -> frozenset[str]:
        """The arguments whose memory the body may store to, callbacks aside."""
        return self.visible({store.memlet.container for store in stores_in(body)} - {PYTHON})

    def _sealed(self, body: Body) -> set[str]:
        """The transients that are only used by name until they are first bound or lent. Till then nothing sees them."""
        sealed = set()
        for nodes in (body, *(nested for node in walk(body) for nested in node.bodies)):
            if names := self.bound.intersection(node.container for node in nodes if isinstance(node, Alloc)):
                uses = Uses(nodes)
                for name in names & uses.allocations.keys():
                    publishes = [isinstance(user, (Bind, Invocation)) for user in uses.users(name)]
                    inner = walk(user for user in uses.users(name) if user.bodies)
                    is_published_inside = any(isinstance(x, (Bind, Invocation)) and name in x.touches for x in inner)
                    if publishes == sorted(publishes) and not is_published_inside:
                        sealed.add(name)
        return sealed
