"""BufferReuse: a new array is stored over a transient of the same layout that dies as the new one is computed.

    alloc result: float64[n]                   ->    map i in 0:n:
    map i in 0:n:                                      powers[i] = powers[i] / largest
      result[i] = powers[i] / largest                return powers[0:n]
    return result[0:n]

Only an array that the new one's first map reads is taken, since the stores then find it in the cache.
"""

from sdfgjit.analysis.dependence import may_overwrite, touched
from sdfgjit.ir.bodies import perfect_nest, renamed
from sdfgjit.ir.expr import Read
from sdfgjit.ir.nodes import PYTHON, Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.scopes import Outside


def reuse_buffers(context: PassContext) -> SDFG:
    """The pass BufferReuse."""
    # Both are kept up to date as buffers merge.
    classes, lent = context.aliases.classes(), set(context.aliases.roots(PYTHON))

    def overwriting(old: str, new: Alloc, first: int, body: Body, outside: Outside) -> Body:
        """The body with `old` in place of the new array, whose first user stands at `first`."""
        views = {name for name, group in classes.items() if group == classes.get(old)} - {old}
        require(lent.union(outside).isdisjoint({old, *views}), f"`{old}` is used elsewhere, or Python has seen it")
        later = touched(body[first + 1 :])
        require(old not in later and views.isdisjoint(later | body[first].touches), f"`{old}` is still in use")
        is_early = may_overwrite((body[first],), new.container, old)
        require(not is_early, f"an element of `{old}` may be read after its place has been stored to")
        # The views of the new array become views of the old.
        group, former = classes.setdefault(old, old), classes.get(new.container)
        classes.update({name: group for name in classes if classes[name] == former})
        if new.container in lent:
            lent.add(old)
        position = body.index(new)
        after = renamed(body[position + 1 :], new.container, old)
        return (*body[:position], *(node for node in after if not _copies_onto_itself(node)))

    def rewrite(body: Body, outside: Outside) -> Body:
        for new in [node for node in body if isinstance(node, Alloc) and node.container not in outside]:
            for first in context.uses(body).positions(new.container)[:1]:
                alike = [x.container for x in body[: body.index(new)] if isinstance(x, Alloc) and x.data == new.data]
                for old in (name for name in alike if isinstance(body[first], Map) and name in body[first].reads):
                    with context.attempt(new):
                        body = overwriting(old, new, first, body, outside)
                        break
        return body

    return context.rewrite_bodies(rewrite, holding=Alloc)


def _copies_onto_itself(node: Node) -> bool:
    match perfect_nest(node, Map)[1]:
        case (Tasklet(wcr=None, value=Read() as value) as store,):
            return value.memlet is store.output
    return False
