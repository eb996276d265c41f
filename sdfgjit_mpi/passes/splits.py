"""How the iterations of a map, or the rows or terms of a product, can be shared among the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sdfgjit.analysis.accesses import Access, Range, accesses
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import private_to
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.index import ONE, ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Map, Node
from sdfgjit.ops.blas import Gemm, Gemv, Product, Syrk
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.spans import Share, Span, merged, spans_of

# The symbol for a product's rows or terms. No user's name can equal it.
_PART = "#part"

Needs = Mapping[str, Sequence[Span]]


class Replicated(Exception):
    """Every rank has to run all of it, for this reason."""


@dataclass(frozen=True, eq=False)
class Split:
    """`level` counts the maps around the one that is shared. For a product, it is 0 for rows and 1 for terms."""

    node: Map | Product
    level: int
    share: Share
    # The rows that a rank needs beforehand, and those that it writes.
    needs: Needs
    writes: Mapping[str, Span]
    # The element, or else the whole array, that all ranks contribute to, with the ufunc.
    reductions: Mapping[Memlet, str]


def split_of(node: Node, layouts: Layouts) -> Split:
    if not isinstance(node, (Map, Gemm, Gemv, Syrk)):
        raise Replicated("it is one library call")
    if node.raises or node.jumps:
        raise Replicated("an iteration may raise an exception, or leave the loop")
    reasons = []
    for chosen, level, name, found in _product_forms(node, layouts) if isinstance(node, Product) else _map_forms(node):
        try:
            return _split(chosen, level, name, found, layouts)
        except Replicated as reason:
            reasons.append(reason)
    raise reasons[0] if reasons else Replicated("it has too few iterations")


def needs_of(
    found: Sequence[Access], layouts: Layouts, unknown: frozenset[str], split: tuple[str, Share] | None
) -> Needs:
    spans: dict[str, list[Span]] = {}
    for access in found:
        name = access.memlet.container
        if name in layouts.distributed or not layouts.obstacle(name):
            covering = spans_of(layouts.row(access.memlet), access, layouts.rows(name), unknown, split)
            spans.setdefault(name, []).extend(covering)
    return {name: merged(each, layouts.rows(name)) for name, each in spans.items()}


def part_of(memlet: Memlet, axis: int, start: Index, stop: Index) -> Memlet:
    position = [index + start * (k == axis) for k, index in enumerate(axes(len(memlet.shape)))]
    return memlet.view(position, [stop - start if k == axis else extent for k, extent in enumerate(memlet.shape)])


_Form = tuple[Map | Product, int, Range, Sequence[Access]]


def _map_forms(node: Map) -> Iterator[_Form]:
    for level, scope in enumerate(perfect_nest(node, Map)[0]):
        if not is_short(scope.extent) and scope.range_symbols.isdisjoint(node.defines):
            yield node, level, Range(scope.symbol, scope.start, scope.stop), accesses(node)


def _product_forms(node: Product, layouts: Layouts) -> Iterator[_Form]:
    def runs_along_rows(memlet: Memlet, axis: int) -> bool:
        return not layouts.obstacle(memlet.container) and str(axes(2)[axis]) in layouts.row(memlet).symbols

    def form(level: int, extent: Index, *found: Access) -> _Form:
        around = Range(_PART, ZERO, extent)
        factors = (Access(memlet, False) for memlet in node.alpha.reads)
        return node, level, around, [each._replace(ranges=(around,)) for each in (*found, *factors)]

    def one(memlet: Memlet, axis: int) -> Memlet:
        return part_of(memlet, axis, symbol(_PART), symbol(_PART) + 1)

    if isinstance(node, Syrk):
        node = Gemm(node.a, node.b, node.out, node.alpha, node.accumulate, line=node.line)
    if isinstance(node, Gemm) and runs_along_rows(node.out, 1):
        node = replace(node, a=node.b.transposed, b=node.a.transposed, out=node.out.transposed)
    if runs_along_rows(node.a, 1) and runs_along_rows(node.b, 0):
        yield form(1, node.b.shape[0], Access(one(node.a, 1), False), Access(one(node.b, 0), False))
    rows = Access(one(node.a, 0), False), Access(node.b, False), Access(one(node.out, 0), True)
    yield form(0, node.a.shape[0], *rows)


def _split(node: Map | Product, level: int, around: Range, found: Sequence[Access], layouts: Layouts) -> Split:
    scalars = [name for name in node.writes if not layouts.is_array(name)]
    private = private_to(node.body, scalars) if isinstance(node, Map) else frozenset()
    found = [access for access in found if access.memlet.container not in private]
    unknown = node.defines | {around.symbol}

    def shift_of(access: Access) -> Index | None:
        if layouts.obstacle(access.memlet.container):
            return None
        shift = layouts.row(access.memlet) - symbol(around.symbol)
        if isinstance(node, Product):  # The placeholder of its one row is zero.
            shift = shift.substitute(
                {str(x): ZERO for x, n in zip(axes(2), access.memlet.shape, strict=False) if n is ONE}
            )
        return shift if shift.symbols.isdisjoint(unknown | set(map(str, axes(len(access.memlet.shape))))) else None

    shifts: dict[str, Index] = {}
    reductions = {node.out: "add"} if isinstance(node, Product) and level else {}
    for name in dict.fromkeys(access.memlet.container for access in found if access.is_write):
        related = [access for access in found if access.memlet.container in layouts.group(name)]
        match list({shift_of(access) for access in related if access.is_write}):
            case [Index() as shift]:
                shifts[name] = shift
            case _:
                reductions |= _reduction(name, related, layouts, unknown)

    aligned = [*shifts.items(), *((each.memlet.container, shift_of(each)) for each in found if not each.is_write)]
    anchors = ((layouts.rows(name), shift) for name, shift in aligned if shift)
    share = Share(*next(anchors, (around.stop - around.start, -around.start)), around.start, around.stop)
    writes = {name: Span(share, 1, shift, shift + 1) for name, shift in shifts.items()}
    # Rows that go back to their owner are sent whole, so they have to be up to date.
    foreign = {name for name, span in writes.items() if not span.is_owned(layouts.rows(name))}
    wanted = [each for each in found if not each.is_write or each.memlet.container in foreign]
    needs = needs_of(wanted, layouts, unknown, (around.symbol, share))
    for name in writes:
        if any(span.is_whole(layouts.rows(name)) for span in needs.get(name, ())):
            raise Replicated(f"each rank would need all of `{name}`, which it changes")
    return Split(node, level, share, needs, writes, reductions)


def _reduction(name: str, related: Sequence[Access], layouts: Layouts, unknown: frozenset[str]) -> dict[Memlet, str]:
    wcr, memlets = related[0].wcr, {access.memlet for access in related}
    if not isinstance(wcr, str) or any((each.memlet.container, each.wcr) != (name, wcr) for each in related):
        obstacle = layouts.obstacle(name)
        raise Replicated(f"`{name}` {obstacle}" if obstacle else f"it does not write `{name}` row by row")
    is_one_element = len(memlets) == 1 and related[0].memlet.symbols.isdisjoint(unknown)
    return {related[0].memlet if is_one_element else layouts.whole(name): wcr}
