"""Gives each region its kernels. Where the best schedule depends on the sizes, the host chooses at the launch.

    region of the device:                items := M*N
      map i in 0:M:                ->    kernel of ... threads:
        map j in 0:N:                      spread item in #group:items:#groups:
          y[i, j] = x[i, j] * 2.0            row := quotient(item, N, reciprocal)
                                             y[row, item - N*row] = x[row, item - N*row] * 2.0

A nest gets the first of these that fits it: `contractions`, `transposes`, `fission` into pieces that are scheduled in
turn, `reductions`, or one of the plain `kernels`.
"""

from collections.abc import Callable
from functools import partial

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import assigned_symbols, walk
from sdfgjit.ir.expr import FALSE, TRUE, Expr, all_of, any_of, at_most
from sdfgjit.ir.library import is_library_choice
from sdfgjit.ir.nodes import Body, Branch, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit_cuda.nodes import Region
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Conflicts, Nest, conflicts_of, nest_of
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.contractions import contraction, contraction_kernel
from sdfgjit_cuda.passes.schedules.fission import Fission, fission
from sdfgjit_cuda.passes.schedules.kernels import grid_kernel, has_lanes, width_of
from sdfgjit_cuda.passes.schedules.reductions import reduced_symbols, reduction_kernels
from sdfgjit_cuda.passes.schedules.transposes import transposition
from sdfgjit_cuda.passes.schedules.updates import collectable, updates_in


def schedule(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)

    def rewrite(node: Node, schedule_nest: Callable[[Nest, GpuRewriter], Body] = _tuned) -> Body | None:
        match node:
            case Region(is_parallel=True, body=(Map() as outermost,)):
                return schedule_nest(nest_of(outermost, rewriter), rewriter)
            case Region():
                return grid_kernel(Nest((), (), node.body), rewriter.at(node.line))
            case _ if is_library_choice(node):  # Its maps are for operands that are too small to be worth tuning.
                plainly = partial(rewrite, schedule_nest=_plain)
                return (node.with_bodies(lambda body: rewriter.rewrite_outermost(body, plainly)),)
        return None

    return rewriter.apply(rewrite)


def _plain(nest: Nest, rewriter: GpuRewriter) -> Body:
    """Return the kernels that are right for any nest."""
    lines = (node.line for node in (*nest.maps, *walk(nest.body)) if node.line)
    rewriter, conflicts = rewriter.at(next(lines, None)), conflicts_of(nest, rewriter)
    return reduction_kernels(nest, conflicts, rewriter) if conflicts else grid_kernel(nest, rewriter)


def _tuned(nest: Nest, rewriter: GpuRewriter) -> Body:
    """Return the kernels of a special schedule where one fits and pays, and the plain ones otherwise."""

    def or_plain(pays: Expr, special: Callable[[], Body]) -> Body:
        if pays is FALSE:
            return _plain(nest, rewriter)
        return special() if pays is TRUE else (Branch(pays, special(), _plain(nest, rewriter)),)

    def in_pieces(cut: Fission) -> Body:
        return *cut.allocations, *(node for piece in cut.pieces for node in _tuned(piece, rewriter))

    conflicts = conflicts_of(nest, rewriter)
    if product := contraction(nest, conflicts, rewriter):
        return or_plain(product.is_worthwhile, partial(contraction_kernel, product, rewriter))
    if not conflicts and (tiled := transposition(nest, rewriter)):
        return or_plain(*tiled)
    if cut := fission(nest, conflicts, rewriter):
        return or_plain(all_of(cut.fits, _is_better_cut(nest, conflicts, cut, rewriter)), partial(in_pieces, cut))
    return _plain(nest, rewriter)


def _is_better_cut(nest: Nest, conflicts: Conflicts, cut: Fission, rewriter: GpuRewriter) -> Expr:
    """Return the condition that the pieces avoid atomics, fill the device better, or can be tiled."""
    if _needs_atomics(nest, conflicts):
        return TRUE
    has_few_long_rows: Expr = FALSE
    if any(len(piece.maps) > len(nest.maps) for piece in cut.pieces) and has_lanes(nest):
        width = width_of(nest)
        if not is_short(width, tuning.LONG_ROW - 1):
            has_few_long_rows = all_of(at_most(nest.volume, tuning.MIN_BLOCKS - 1), at_most(tuning.LONG_ROW, width))
    products = (contraction(piece, conflicts_of(piece, rewriter), rewriter) for piece in cut.pieces)
    return any_of(has_few_long_rows, *(each.is_worthwhile for each in products if each))


def _needs_atomics(nest: Nest, conflicts: Conflicts) -> bool:
    """Whether the whole nest needs atomic updates, other than a histogram's, which no schedule does without."""
    collected = collectable(nest, conflicts, reduced_symbols(nest, conflicts))
    loaded = assigned_symbols(nest.body)
    scattered = {update.output.container for update in updates_in(nest.body) if update.output.symbols & loaded}
    return bool(conflicts.keys() - collected - scattered)
