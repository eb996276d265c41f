"""Gives each region its kernels. Where the best schedule depends on the sizes, the host chooses at the launch."""

from collections.abc import Callable, Iterable
from functools import partial

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import FALSE, TRUE, Expr, all_of, any_of, at_most
from sdfgjit.ir.library import is_library_choice
from sdfgjit.ir.nodes import Assign, Body, Branch, Map, Node, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import Region
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import Conflicts, Nest, conflicts_of, nest_of
from sdfgjit_cuda.passes.schedules.contractions import contraction, contraction_kernel
from sdfgjit_cuda.passes.schedules.fission import Fission, fission
from sdfgjit_cuda.passes.schedules.kernels import grid_kernel, has_lanes, sequence_kernel, width_of
from sdfgjit_cuda.passes.schedules.reductions import reduced_symbols, reduction_kernels
from sdfgjit_cuda.passes.schedules.transposes import transposition
from sdfgjit_cuda.passes.schedules.updates import collectable, updates_in

# Fewer blocks than this leave memory idle, which costs more than a few launches once their rows are this long.
_FEWEST_BLOCKS, _LONG_ROW = 512, 1 << 15


def schedule(sdfg: SDFG) -> SDFG:
    context = Context(sdfg)

    def visit(body: Body, is_tuned: bool) -> Iterable[Node]:
        for node in body:
            if not isinstance(node, Region):
                yield node.with_bodies(partial(visit, is_tuned=is_tuned and not is_library_choice(node)))
            elif node.is_parallel and isinstance(first := node.body[0], Map):
                yield from (_tuned if is_tuned else _plain)(nest_of(first, context), context)
            else:
                yield from sequence_kernel(node.body, context, node.line)

    return sdfg.with_body(tuple(visit(sdfg.body, True)))


def _plain(nest: Nest, context: Context) -> Body:
    line = next(filter(None, (each.line for each in (*nest.maps, *walk(nest.body)))), None)
    if conflicts := conflicts_of(nest, context):
        return reduction_kernels(nest, conflicts, context, line)
    return grid_kernel(nest, context, line)


def _tuned(nest: Nest, context: Context) -> Body:
    conflicts, plain = conflicts_of(nest, context), partial(_plain, nest, context)
    if found := contraction(nest, conflicts, context):
        return _either(found.is_worthwhile, partial(contraction_kernel, found, context), plain)
    if not conflicts and (tiled := transposition(nest, context)):
        return _either(tiled[0], lambda: tiled[1], plain)
    if cut := fission(nest, conflicts, context):

        def pieces() -> Body:
            return (*cut.allocations, *(node for piece in cut.pieces for node in _tuned(piece, context)))

        return _either(all_of(cut.fits, _is_better_cut(nest, conflicts, cut, context)), pieces, plain)
    return plain()


def _is_better_cut(nest: Nest, conflicts: Conflicts, cut: Fission, context: Context) -> Expr:
    if _needs_atomics(nest, conflicts):
        return TRUE
    deeper = [piece for piece in cut.pieces if len(piece.maps) > len(nest.maps)]
    tiled = filter(None, (contraction(piece, conflicts_of(piece, context), context) for piece in cut.pieces))
    are_few: Expr = FALSE
    if deeper and has_lanes(nest) and not is_short(width := width_of(nest), _LONG_ROW - 1):
        are_few = all_of(at_most(nest.volume, _FEWEST_BLOCKS - 1), at_most(_LONG_ROW, width))
    return any_of(are_few, *(each.is_worthwhile for each in tiled))


def _needs_atomics(nest: Nest, conflicts: Conflicts) -> bool:
    """Those of a histogram, whose positions are data, do not count: no schedule does without them."""
    reduced = min(reduced_symbols(nest, conflicts), key=len, default=frozenset[str]())
    loaded = State(tuple(node for node in walk(nest.body) if isinstance(node, Assign))).defines
    scattered = {each.output.container for each in updates_in(nest.body) if each.output.symbols & loaded}
    return bool(conflicts.keys() - collectable(nest, conflicts, reduced) - scattered)


def _either(condition: Expr, special: Callable[[], Body], general: Callable[[], Body]) -> Body:
    if condition in (TRUE, FALSE):
        return special() if condition is TRUE else general()
    return (Branch(condition, special(), general()),)
