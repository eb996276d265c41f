"""Takes a loop's exits to Python out of it, where numbers alone decide on them, as when a counter may overflow.

A loop that can return is launched trip by trip. So the host first goes through its numbers without the arrays. Only if
it meets an exit does the original loop run.
"""

from collections.abc import Iterable, Iterator

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read, negation
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Bind, Block, Body, Branch, Break, Check, Loop, Map, Node, Return, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import private_copy
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.scalars import exposed

_SCALAR_CODE = frozenset((Assign, Branch, Break, Loop, Tasklet))


def foresee_exits(sdfg: SDFG) -> SDFG:
    context = Context(sdfg)

    def visit(body: Body) -> Iterable[Node]:
        for node in body:
            is_candidate = isinstance(node, Loop) and node.contains(Return) and node.contains(Map, LibraryNode)
            yield from (is_candidate and _foreseen(node, context)) or (node.with_bodies(visit),)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def _foreseen(loop: Node, context: Context) -> Body | None:
    """A scan for the exits, and the choice between the loop with and without them. None if there can be no scan."""
    without_exits = rewrite_nodes((loop,), lambda node: () if _is_exit(node) else (node,))
    if State(without_exits).jumps or State(without_exits).contains(Break, Bind):
        return None
    line, label = loop.line, context.names.fresh("scan")
    scan = State(_scan(loop, Break(label, line=line)))
    if not scan.kinds - {State} <= _SCALAR_CODE or not all(map(context.is_scalar, scan.reads | scan.writes)):
        return None
    # The scan computes the loop's own scalars, which then have to start afresh.
    carried = [Read(context.data[name].dtype, Memlet.element(name)) for name in sorted(exposed((loop,)) & scan.writes)]
    saved = {each: Read(each.dtype, context.scalar("saved", each.dtype)) for each in carried}
    exits = context.scalar("exits", BOOL)
    return (
        *(Tasklet(copy.memlet, each, line=line) for each, copy in saved.items()),
        Tasklet(exits, TRUE, line=line),
        *_copy((Block(label, (*scan.body, Tasklet(exits, FALSE, line=line)), line=line),), context),
        *(Tasklet(each.memlet, copy, line=line) for each, copy in saved.items()),
        Branch(Read(BOOL, exits), (loop,), _copy(without_exits, context), line=line),
    )


def _scan(loop: Node, stop: Break) -> Body:
    """The loop's exits, each as `stop`, with only the statements that they depend on."""
    needed: frozenset[str] = frozenset()

    def sliced(body: Body) -> Iterator[Node]:
        for node in body:
            if isinstance(node, Branch) and _is_exit(node):
                yield Branch(node.condition, (stop,), line=node.line)
            elif isinstance(node, Check):  # One of these may guard a division.
                if (used := _used_by(node)) & needed and used & (loop.writes | loop.defines) <= needed:
                    yield Branch(negation(node.condition), (stop,), line=node.line)
            elif node.bodies:
                if any((scope := node.with_bodies(sliced)).bodies):
                    yield scope
            elif not needed.isdisjoint(node.writes | node.defines):
                yield node

    while not (wider := needed.union(*map(_used_by, walk(scan := tuple(sliced((loop,))))))) <= needed:
        needed = wider
    return scan


def _used_by(node: Node) -> frozenset[str]:
    return node.reads | node.symbols


def _is_exit(node: Node) -> bool:
    match node:
        case Branch(then=(*_, Return(is_for_python=True)), otherwise=()):
            return True
    return False


def _copy(body: Body, context: Context) -> Body:
    return private_copy(body, {}, allocated_in(body), context.names)
