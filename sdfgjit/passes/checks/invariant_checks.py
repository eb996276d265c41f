"""Checks an index array only once in a loop that does not change it.

The check stays in its place behind a flag, so an error is raised exactly when it was before.
"""

from collections.abc import Iterator

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Check, Loop, Map, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG


def check_once(sdfg: SDFG) -> SDFG:
    dependences, done = Dependences(sdfg), set[Node]()

    def visit(body: Body) -> Iterator[Node]:
        """Outermost loops first, so that a check is skipped for as long as possible."""
        for node in body:
            if isinstance(node, (Loop, While)) and node.contains(Check):
                for check in [each for each in walk(node.body) if is_worthwhile(each) and each not in done]:
                    if is_legal(check, node, dependences):
                        done.add(check)
                        reset, node = _behind_flag(check, node, sdfg.names.fresh("unchecked"))
                        yield reset
            yield node if isinstance(node, Map) else node.with_bodies(visit)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def is_worthwhile(node: Node) -> bool:
    """A pass over an array that does nothing but check it."""
    return isinstance(node, Map) and node.raises and not node.writes and not node.extent.is_constant


def is_legal(check: Node, loop: Node, dependences: Dependences) -> bool:
    # The iterations of a map cannot share a flag.
    if any(isinstance(scope, Map) and check in walk(scope.body) for scope in walk((loop,))):
        return False
    is_steady = check.symbols.isdisjoint(loop.defines - check.defines)
    return is_steady and check.reads.isdisjoint(dependences.changes(loop))


def _behind_flag(check: Node, loop: Node, name: str) -> tuple[Node, Node]:
    flag, line = Memlet.element(name), check.line
    once = Branch(Read(BOOL, flag), (check, Tasklet(flag, FALSE, line=line)), line=line)
    (loop,) = rewrite_nodes((loop,), lambda node: (once if node is check else node,))
    return Tasklet(flag, TRUE, line=line), loop
