"""How the iterations of a map, or the rows or terms of a product, can be shared among the ranks.

The owner computes: iteration `i` goes to the rank that owns the row that it writes, or else one that it reads.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sdfgjit.analysis.accesses import Access, Range, accesses
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import private_to
from sdfgjit.analysis.extents import ranges_of
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.index import ONE, ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet, axes, axis_name
from sdfgjit.ir.nodes import Map, Node
from sdfgjit.ops.products import Gemm, Gemv, Product, Syrk, is_product
from sdfgjit.passes.primitives.refusals import require
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.spans import Share, Span, merged, spans_of

# The symbol for a product's rows or terms. No user's name can equal it.
_PART = "#part"

# The rows of each array that something reads.
Needs = dict[str, list[Span]]


@dataclass(frozen=True, eq=False)
class Split:
    """A way to share a node. `level` counts the maps around the shared one; for a product, 0 is rows and 1 is terms."""

    node: Map | Product
    level: int
    share: Share
    # The rows that a rank needs beforehand, and those that it writes.
    needs: Needs
    writes: Mapping[str, Span]
    # The element, or else the whole array, that all ranks contribute to, with the ufunc.
    reductions: Mapping[Memlet, str]


class _Form(NamedTuple):
    """A node seen as a loop over the range that would be shared, with its accesses in terms of that."""

    node: Map | Product
    level: int
    shared: Range
    accesses: Sequence[Access]


def split_of(node: Node, layouts: Layouts) -> Split:
    """Return the first legal way to share a node. It raises `Refused`, with the first way's obstacle, if none is."""
    if not (isinstance(node, Map) or is_product(node, Gemm, Gemv, Syrk)):
        raise Refused("it is one library call")
    require(not node.raises and not node.jumps, "an iteration may raise an exception, or leave the loop")
    reasons = []
    for form in _map_forms(node, layouts) if isinstance(node, Map) else _product_forms(node, layouts):
        try:
            return _split(form, layouts)
        except Refused as reason:
            reasons.append(reason)
    raise reasons[0] if reasons else Refused("it has too few iterations")


def needs_of(
    found: Iterable[Access], layouts: Layouts, unknown: frozenset[str], split: tuple[str, Share] | None = None
) -> Needs:
    """Return the rows that accesses touch in the arrays that can be partitioned. `split` is as for `spans_of`."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for access in found:
        name = access.memlet.container
        if name in layouts.distributed or not layouts.obstacle(name):
            spans[name] += spans_of(layouts.row(access.memlet), access, layouts.rows(name), unknown, split)
    return {name: merged(each, layouts.rows(name)) for name, each in spans.items()}


def part_of(memlet: Memlet, axis: int, start: Index, stop: Index) -> Memlet:
    """Return the slice `start:stop` of one of a memlet's axes."""
    position, shape = list(axes(len(memlet.shape))), list(memlet.shape)
    position[axis] += start
    shape[axis] = stop - start
    return memlet.view(position, shape)


def _map_forms(node: Map, layouts: Layouts) -> Iterator[_Form]:
    """Yield a form for each of a perfect nest's maps that is long and rectangular, outermost first."""
    private = private_to(node.body, (name for name in node.writes if not layouts.is_array(name)))
    found = [access for access in accesses(node) if access.memlet.container not in private]
    for level, scope in enumerate(perfect_nest(node, Map)[0]):
        if not is_short(scope.extent) and scope.range_symbols.isdisjoint(node.defines):
            yield _Form(node, level, ranges_of(scope)[0], found)


def _product_forms(node: Product, layouts: Layouts) -> Iterator[_Form]:
    """Yield the form that shares the terms, if those are the rows of both factors, and that which shares the rows."""

    def runs_along_rows(memlet: Memlet, axis: int) -> bool:
        return not layouts.obstacle(memlet.container) and axis_name(axis) in layouts.row(memlet).symbols

    def form(level: int, extent: Index, reads: list[Memlet], writes: list[Memlet]) -> _Form:
        shared = Range(_PART, ZERO, extent)
        sides = (reads, False), (writes, True), (node.alpha.reads, False)
        found = [Access(memlet, is_write, ranges=(shared,)) for memlets, is_write in sides for memlet in memlets]
        return _Form(node, level, shared, found)

    def one(memlet: Memlet, axis: int) -> Memlet:
        return part_of(memlet, axis, symbol(_PART), symbol(_PART) + 1)

    node = replace(node, is_symmetric=False)  # A part of a symmetric product is not one.
    if is_product(node, Gemm) and runs_along_rows(node.out, 1):
        node = replace(node, a=node.b.transposed, b=node.a.transposed, out=node.out.transposed)
    if runs_along_rows(node.a, 1) and runs_along_rows(node.b, 0):
        yield form(1, node.b.shape[0], [one(node.a, 1), one(node.b, 0)], [])
    yield form(0, node.a.shape[0], [one(node.a, 0), node.b], [one(node.out, 0)])


def _split(form: _Form, layouts: Layouts) -> Split:
    """Return the split in which each array is either written row by row or reduced. It raises `Refused` otherwise."""
    node, level, (counter, start, stop), found = form
    unknown = node.defines | {counter}

    def shift_of(access: Access) -> Index | None:
        """Return `n` if iteration `i` touches only the row `i + n`."""
        memlet = access.memlet
        if layouts.obstacle(memlet.container):
            return None
        placeholders = {axis_name(axis): extent for axis, extent in enumerate(memlet.shape)}
        shift = layouts.row(memlet) - symbol(counter)
        if isinstance(node, Product):  # The placeholder of its one row is zero.
            shift = shift.substitute({name: ZERO for name, extent in placeholders.items() if extent is ONE})
        return shift if shift.symbols.isdisjoint(unknown.union(placeholders)) else None

    shifts: dict[str, Index] = {}
    reductions = {node.out: "add"} if isinstance(node, Product) and level else {}
    for name in dict.fromkeys(access.memlet.container for access in found if access.is_write):
        related = [access for access in found if access.memlet.container in layouts.group(name)]
        match list({shift_of(access) for access in related if access.is_write}):
            case [Index() as shift]:
                shifts[name] = shift
            case _:
                reductions |= _reduction(name, related, layouts, unknown)

    # The iterations follow the rows of the first array that they walk. Without one, they are dealt out evenly.
    aligned = [*shifts.items(), *((each.memlet.container, shift_of(each)) for each in found if not each.is_write)]
    shares = (Share(layouts.rows(name), shift, start, stop) for name, shift in aligned if shift)
    share = next(shares, Share(stop - start, -start, start, stop))
    writes = {name: Span(share, 1, shift, shift + 1) for name, shift in shifts.items()}
    # Rows that go back to their owner are sent whole, so they have to be up to date.
    foreign = {name for name, span in writes.items() if not span.is_owned(layouts.rows(name))}
    wanted = (each for each in found if not each.is_write or each.memlet.container in foreign)
    needs = needs_of(wanted, layouts, unknown, (counter, share))
    for name in writes:
        needs_all = any(span.is_whole(layouts.rows(name)) for span in needs.get(name, ()))
        require(not needs_all, f"each rank would need all of `{name}`, which it changes")
    return Split(node, level, share, needs, writes, reductions)


def _reduction(name: str, related: Sequence[Access], layouts: Layouts, unknown: frozenset[str]) -> dict[Memlet, str]:
    """Return what is reduced, with its ufunc. It raises `Refused` unless all `related` accesses are such updates."""
    wcr, first = related[0].wcr, related[0].memlet
    if not isinstance(wcr, str) or any((each.memlet.container, each.wcr) != (name, wcr) for each in related):
        obstacle = layouts.obstacle(name)
        raise Refused(f"`{name}` {obstacle}" if obstacle else f"it does not write `{name}` row by row")
    is_one_element = all(each.memlet is first for each in related) and first.symbols.isdisjoint(unknown)
    return {first if is_one_element else layouts.whole(name): wcr}
