"""Rough costs, in cycles of vectorized code, for the cost tests of transformations."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from sdfgjit.analysis.accesses import Access, Range
from sdfgjit.analysis.piecewise import typical
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import ZERO, Index, as_index
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Check, Counted, Map, Node, While
from sdfgjit.ir.operations import ELEMENTARY

# Costs count eighths of a cycle, so that one lane of a vector addition is 1.
_DEAR = dict.fromkeys(ELEMENTARY | {"erf", "erfc"}, 40) | dict.fromkeys(("divide", "sqrt", "reciprocal"), 12)
_DEAR |= dict.fromkeys(("floor_divide", "remainder", "fmod"), 40)
_SCALAR_PENALTY = 4
# What is assumed of a trip count that is known only at run time.
_UNKNOWN_TRIPS = 16
FAR = 8


def is_short(extent: Index, most: int = 8) -> bool:
    """Whether an extent is known to be small; by default, small enough to unroll."""
    return extent.is_constant and extent.offset <= most


def expr_cost(expr: Expr) -> int:
    cost = 0
    for part in expr.walk():
        if isinstance(part, Operation):
            is_complex = part.operands[0].dtype.kind == "c" and part.name not in ("real", "imag")
            cost += (16 if is_complex and part.name == "absolute" else _DEAR.get(part.name, 1)) * (
                3 if is_complex else 1
            )
        elif isinstance(part, Read) and part.memlet.subset:
            cost += 1
    return cost


def body_cost(body: Iterable[Node]) -> int:
    """The cost of one pass over each node, whatever the trip counts."""
    return sum(1 + sum(expr_cost(part) for part in node.parts if isinstance(part, Expr)) for node in walk(body))


def work(node: Node) -> Index:
    """The cost of running the node once, in symbols that are defined outside it."""
    return _work((node,), (), node.defines)


def _work(body: Iterable[Node], ranges: Sequence[Range], unknown: frozenset[str]) -> Index:
    total = ZERO
    for node in body:
        if isinstance(node, Counted):
            trips = bound(node.extent, ranges, True, unknown) or as_index(_UNKNOWN_TRIPS)
            inner = _work(node.body, [*ranges, Range(node.symbol, node.start, node.stop)], unknown)
            is_scalar = inner.is_constant and (not isinstance(node, Map) or node.contains(Assign, Check))
            total += trips * inner * (_SCALAR_PENALTY if is_scalar else 1)
        elif isinstance(node, LibraryNode):
            total += bound(node.work, ranges, True, unknown) or _UNKNOWN_TRIPS
        else:
            total += 1 + sum(expr_cost(part) for part in node.parts if isinstance(part, Expr))
            for nested in node.bodies:
                total += _work(nested, ranges, unknown) * (
                    _UNKNOWN_TRIPS * _SCALAR_PENALTY if isinstance(node, While) else 1
                )
    return total


def step_cost(memlet: Memlet, symbol: str, data: Mapping[str, Data]) -> int:
    """How much memory an access drags in as the symbol steps: 0 for none, 1 for adjacent elements, up to `FAR`."""
    if symbol not in memlet.symbols:
        return 0
    return _step_cost(memlet, symbol, data[memlet.container].strides)


@lru_cache(maxsize=4096)
def _step_cost(memlet: Memlet, symbol: str, strides: tuple[Index, ...]) -> int:
    stride = typical(memlet.address(strides), symbol).coefficient(symbol)
    return min(abs(stride.offset), FAR) if stride is not None and stride.is_constant else FAR


def stride_cost(found: Iterable[Access], symbol: str, data: Mapping[str, Data]) -> int:
    """The cost of making the symbol innermost. Neighbours in a stencil count once."""
    streams = {(a.memlet.container, tuple(i.terms for i in a.memlet.subset), a.is_write): a.memlet for a in found}
    return sum(step_cost(memlet, symbol, data) for memlet in streams.values())
