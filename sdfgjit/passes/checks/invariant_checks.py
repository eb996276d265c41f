"""InvariantChecks: a map that only checks an index array runs once, in a loop that does not change that array.

The check stays in its place behind a flag, so an error is raised exactly when it was before.

    loop t in 0:steps:                 ->    unchecked = True
      map i: check index[i] < n              loop t in 0:steps:
      map i: a[index[i]] = b[i]                if unchecked:
                                                 map i: check index[i] < n
                                                 unchecked = False
                                               map i: a[index[i]] = b[i]
"""

from collections.abc import Iterator

from sdfgjit.ir.bodies import outermost_maps, replace_node
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Check, Loop, Map, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require


def check_once(context: PassContext) -> SDFG:
    """The pass InvariantChecks."""
    done = set[Map]()

    def visit(body: Body) -> Iterator[Node]:
        """The body with outermost loops taken first, so that a check is skipped for as long as possible."""
        for node in body:
            # The iterations of a map cannot share a flag, so only outermost maps count.
            maps = outermost_maps(node.body) if isinstance(node, (Loop, While)) and node.contains(Check) else ()
            for check in [x for x in maps if x.raises and not x.writes and not x.extent.is_constant and x not in done]:
                with context.attempt(check):
                    require(check.symbols.isdisjoint(node.defines - check.defines), "each trip checks other elements")
                    require(context.dependences.keeps_inputs(check, [node]), "the loop may change what it checks")
                    done.add(check)
                    flag, line = Memlet.element(context.names.fresh("unchecked")), check.line
                    once = Branch(Read(BOOL, flag), (check, Tasklet(flag, FALSE, line=line)), line=line)
                    (node,) = replace_node((node,), check, once)
                    yield Tasklet(flag, TRUE, line=line)
            yield node if isinstance(node, Map) or not node.contains(Check) else node.with_bodies(visit)

    return context.sdfg.with_body(tuple(visit(context.sdfg.body)))
