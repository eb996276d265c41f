"""BufferReuse: a new array is stored over a transient of the same layout that dies as the new one is computed.

    alloc result: float64[n]                   ->    map i in 0:n:
    map i in 0:n:                                      powers[i] = powers[i] / largest
      result[i] = powers[i] / largest                return powers[0:n]
    return result[0:n]

Only an array that the new one's first map reads is taken, since the stores then find it in the cache.
"""

from collections import defaultdict
from collections.abc import Mapping

from sdfgjit.analysis.dependence import may_overwrite
from sdfgjit.ir.bodies import perfect_nest, renamed
from sdfgjit.ir.expr import Read
from sdfgjit.ir.nodes import PYTHON, Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.scopes import Outside


def reuse_buffers(context: PassContext) -> SDFG:
    """The pass BufferReuse."""
    # These are kept up to date as buffers merge.
    classes, lent = _Classes(context.aliases.classes()), set(context.aliases.roots(PYTHON))

    def rewrite(body: Body, outside: Outside) -> Body:
        nodes, uses = dict(enumerate(body)), context.uses(body)
        last_users = {name: position for position, node in enumerate(body) for name in node.touches}
        places = {node: position for position, node in enumerate(body)}
        allocated = {name: places[allocation] for name, allocation in uses.allocations.items()}

        def overwrite(old: str, new: str, first: int) -> None:
            """Put `old` in place of the new array, whose first user stands at `first`."""
            views = classes.of(old) - {old}
            is_own = all(name not in lent and name not in outside for name in (old, *views))
            require(is_own, f"`{old}` is used elsewhere, or Python has seen it")
            is_dead = last_users[old] <= first and all(last_users.get(name, -1) < first for name in views)
            require(is_dead, f"`{old}` is still in use")
            is_early = may_overwrite((nodes[first],), new, old)
            require(not is_early, f"an element of `{old}` may be read after its place has been stored to")
            classes.absorb(old, new)
            if new in lent:
                lent.add(old)
            last_users[old] = last_users.pop(new)
            del nodes[allocated[new]]
            for position in filter(nodes.__contains__, uses.positions(new)):
                (nodes[position],) = renamed((nodes[position],), new, old)
                if _copies_onto_itself(nodes[position]):
                    del nodes[position]

        for name, new in uses.allocations.items():
            first = next(filter(nodes.__contains__, uses.positions(name)), None)
            if name in outside or first is None or not isinstance(nodes[first], Map):
                continue
            earlier = (old for old in nodes[first].reads if allocated.get(old, len(body)) < allocated[name])
            for old in sorted(earlier, key=allocated.__getitem__):
                if uses.allocations[old].data == new.data:
                    with context.attempt(new):
                        overwrite(old, name, first)
                        break
        return tuple(nodes.values())

    return context.rewrite_bodies(rewrite, holding=Alloc)


class _Classes:
    """The sets of containers that may share memory."""

    def __init__(self, representatives: Mapping[str, str]) -> None:
        members = defaultdict[str, set[str]](set)
        self._classes = {name: members[representative] for name, representative in representatives.items()}
        for name, own in self._classes.items():
            own.add(name)

    def of(self, container: str) -> set[str]:
        return self._classes.setdefault(container, {container})

    def absorb(self, old: str, new: str) -> None:
        """Record that the views of the new array have become views of the old."""
        ours, theirs = self.of(old), self._classes.get(new, set())
        ours |= theirs
        self._classes.update(dict.fromkeys(theirs, ours))


def _copies_onto_itself(node: Node) -> bool:
    match perfect_nest(node, Map)[1]:
        case (Tasklet(wcr=None, value=Read() as value) as store,):
            return value.memlet is store.output
    return False
