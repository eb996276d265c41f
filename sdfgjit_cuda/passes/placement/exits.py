"""Takes a loop's exits to Python out of it, where scalars alone decide on them, as when a counter may overflow.

A loop that can return has to be launched trip by trip. So the host first makes a *dry run*, of only the scalar code
that the exits depend on. The original loop runs only if that meets an exit:

    loop t in 0:T:                     exits = whether a dry run of n's updates overflows
      if n * 3 overflows:              if exits:
        return to Python         ->      the original loop
      n = n * 3                        else:
      map ...                            loop t in 0:T:
                                           n = n * 3
                                           map ...
"""

from collections.abc import Iterator

from sdfgjit.analysis.dependence import allocated_in, touched
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.expr import BOOL
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Bind, Block, Body, Branch, Break, Check, Loop, Map, Node, Return, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import if_fails
from sdfgjit.passes.primitives.scopes import private_copy
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import live_in


def foresee_exits(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)

    def rewrite(node: Node) -> Body | None:
        is_candidate = isinstance(node, Loop) and node.contains(Return) and node.contains(Map, LibraryCall)
        return _with_dry_run(node, rewriter.at(node.line)) if is_candidate else None

    return rewriter.apply(rewrite)


def _with_dry_run(loop: Node, rewriter: GpuRewriter) -> Body:
    """Return the dry run, and the choice between the loop with and without its exits."""
    without_exits = rewrite_nodes((loop,), lambda node: () if _is_exit(node) else (node,))
    rest = State(without_exits)
    require(not rest.jumps and not rest.contains(Break, Bind), "it has other ways out, or rebinds an array")
    label = rewriter.names.fresh("dry_run")
    dry_run = _slice_for_exits(loop, Break(label, line=loop.line))
    is_scalar_code = all(type(node) in (Assign, Branch, Break, Loop, Tasklet) for node in walk(dry_run))
    require(is_scalar_code and all(map(rewriter.is_scalar, touched(dry_run))), "its exits depend on its arrays")

    def copy(body: Body) -> Body:
        return private_copy(body, {}, allocated_in(body), rewriter.names)

    # The dry run changes the loop's own scalars, which then have to start afresh.
    carried = sorted(live_in((loop,)) & State(dry_run).writes)
    saved = {Memlet.element(name): rewriter.scalar("saved", rewriter.data[name].dtype) for name in carried}
    exits = rewriter.scalar("exits", BOOL)
    return (
        *(rewriter.store(backup, scalar) for scalar, backup in saved.items()),
        rewriter.store(exits, True),
        *copy((Block(label, (*dry_run, rewriter.store(exits, False)), line=loop.line),)),
        *(rewriter.store(scalar, backup) for scalar, backup in saved.items()),
        rewriter.branch(rewriter.read(exits), loop, otherwise=copy(without_exits)),
    )


def _slice_for_exits(loop: Node, stop: Break) -> Body:
    """Return the loop with `stop` for each exit, and with only the statements that the exits depend on."""
    needed: frozenset[str] = frozenset()  # Containers and symbols.

    def sliced(body: Body) -> Iterator[Node]:
        for node in body:
            if isinstance(node, Branch) and _is_exit(node):
                yield Branch(node.condition, (stop,), line=node.line)
            elif isinstance(node, Check):
                # A check of the slice's own values is kept, since it may guard a division.
                used = node.reads | node.symbols
                if used & needed and used & (loop.writes | loop.defines) <= needed:
                    yield from if_fails(node, stop)
            elif node.bodies:
                scope = node.with_bodies(sliced)
                if any(scope.bodies):
                    yield scope
            elif needed & (node.writes | node.defines):
                yield node

    while True:
        found = State(tuple(sliced((loop,))))
        if found.reads | found.symbols <= needed:
            return found.body
        needed |= found.reads | found.symbols


def _is_exit(node: Node) -> bool:
    match node:
        case Branch(then=(*_, Return(is_for_python=True)), otherwise=()):
            return True
    return False
