"""Recognizes a matrix product in a sum of products, such as `(a[:, :, None] * b).sum(axis=1)`."""

from collections.abc import Iterable, Sequence

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import perfect_nest, rewrite_nodes
from sdfgjit.ir.expr import Expr, Operation, Read, constant
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import unmarked
from sdfgjit.ops.blas import PREFIXES, Gemm


def recognize_contractions(sdfg: SDFG, fastmath: bool = False) -> SDFG:
    """BLAS fuses each product with its addition, which a sum that NumPy itself rounds allows only under `fastmath`."""
    fusable = ("product", "multiply") if fastmath else ("product",)
    dependences = Dependences(sdfg)

    def rewrite(node: Node) -> Iterable[Node]:
        maps, inner = perfect_nest(node, Map)
        match inner:
            case (Tasklet(wcr="add") as update,) if factors := _factors(unmarked(update.value), fusable):
                a, b = factors
                is_apart = node.reads.isdisjoint(dependences.aliases.sharing(node.writes))
                if len(maps) == 3 and is_apart and is_worthwhile(maps) and a.dtype.name in PREFIXES:
                    return (as_gemm(maps, a, b, update) or node,)
        return (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def _factors(term: Expr, names: Sequence[str]) -> tuple[Read, Read] | None:
    match term:
        case Operation(name=name, operands=(Read() as a, Read() as b)) if name in names:
            return a, b
    return None


def is_worthwhile(maps: Sequence[Counted]) -> bool:
    """With a short extent, the maps are faster than a call."""
    return not any(is_short(scope.extent) for scope in maps)


def as_gemm(maps: Sequence[Counted], a: Read, b: Read, update: Tasklet) -> Gemm | None:
    symbols = {scope.symbol for scope in maps}
    if any(not symbols.isdisjoint(scope.range_symbols) for scope in maps):
        return None
    memlets = (b.memlet, a.memlet, update.output)
    # Each of the three symbols is missing from exactly one operand.
    roles = [[scope for scope in maps if scope.symbol not in memlet.symbols] for memlet in memlets]
    if sorted(scope.symbol for role in roles for scope in role) != sorted(symbols) or not all(roles):
        return None
    (i,), (j,), (k,) = roles
    matrices = [_matrix(a.memlet, i, k), _matrix(b.memlet, k, j), _matrix(update.output, i, j)]
    if None in matrices or any(len(index.symbols & symbols) > 1 for index in update.output.subset):
        return None
    left, right, out = filter(None, matrices)
    return Gemm(left, right, out, constant(1, a.dtype), True, line=update.line)


def _matrix(element: Memlet, *scopes: Counted) -> Memlet | None:
    names = {scope.symbol for scope in scopes}
    slopes = (index.coefficient(name) for index in element.subset for name in names)
    if not all(slope is not None and slope.symbols.isdisjoint(names) for slope in slopes):
        return None
    values = {scope.symbol: scope.start + axis for scope, axis in zip(scopes, axes(2), strict=True)}
    subset = tuple(index.substitute(values) for index in element.subset)
    return Memlet(element.container, subset, tuple(scope.extent for scope in scopes))
