"""The cost model: rough work and strides, for the tests of whether a rewrite pays. `tuning` has its weights."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import Access, Range
from sdfgjit.analysis.piecewise import typical
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import ZERO, Index, as_index
from sdfgjit.ir.interning import derived_function
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Check, Counted, Map, Node, While
from sdfgjit.ir.operations import ELEMENTARY
from sdfgjit.ops.products import Dot, Gemm, Gemv, is_product

# The highest cost of a step: each access then takes a cache line of its own.
FAR = tuning.FAR_STRIDE
# The operations whose last bits depend on how they are compiled, so that two copies of one may differ.
ROUNDED_FREELY = ELEMENTARY | {"erf", "erfc", "product"}
_WEIGHTS = dict.fromkeys((*ELEMENTARY, "erf", "erfc", "floor_divide", "remainder", "fmod"), tuning.COST_OF_ELEMENTARY)
_WEIGHTS |= dict.fromkeys(("divide", "sqrt", "reciprocal"), tuning.COST_OF_DIVISION)


def is_short(extent: Index, most: int = tuning.SHORT_EXTENT) -> bool:
    """Whether an extent is known to be small; by default, small enough to unroll."""
    return extent.is_constant and extent.offset <= most


@derived_function
def expr_cost(expr: Expr) -> int:
    """The work of evaluating an expression once, with its loads from arrays."""
    return sum(map(_weight, expr.walk()))


def body_cost(body: Iterable[Node]) -> int:
    """The work of one pass over each node, whatever the trip counts."""
    return sum(map(_own_cost, walk(body)))


@derived_function
def work(node: Node) -> Index:
    """The work of running the node once, in symbols that are defined outside it."""
    return _work((node,), (), node.defines)


def step_cost(memlet: Memlet, symbol: str, data: Mapping[str, Data]) -> int:
    """How much memory an access drags in as the symbol steps: 0 for none, 1 for adjacent elements, up to `FAR`."""
    if symbol not in memlet.symbols:
        return 0
    return _step_cost(memlet.subset, symbol, data[memlet.container].strides)


def stride_cost(found: Iterable[Access], symbol: str, data: Mapping[str, Data]) -> int:
    """The cost of making the symbol innermost. Neighbours in a stencil count once."""
    streams = {(a.memlet.container, tuple(i.terms for i in a.memlet.subset), a.is_write): a.memlet for a in found}
    return sum(step_cost(memlet, symbol, data) for memlet in streams.values())


def why_expanded(call: LibraryCall) -> str | None:
    """The reason why a call is better expanded whatever its size, or None."""
    if is_product(call, Gemv) and call.dtype.kind == "c":
        return "its size is fixed" if call.work.is_constant else None
    if is_product(call, Gemv, Dot):
        return "a product with a vector is bound by memory, and gains more from fusion"
    # With few rows or terms, a matrix product is bound by memory too, and BLAS's packing doubles the traffic.
    if is_product(call, Gemm) and any(map(is_short, call.a.shape)):
        return "an extent is too small to repay the call"
    return "it is too small to repay the call" if is_short(call.work, tuning.BLAS_MIN_MULTIPLICATIONS - 1) else None


@lru_cache(maxsize=4096)
def _weight(part: Expr) -> int:
    """The work of one operation or load, without its operands."""
    if not isinstance(part, Operation):
        return int(isinstance(part, Read) and bool(part.memlet.subset))
    weight = _WEIGHTS.get(part.name, 1)
    if part.operands[0].dtype.kind == "c" and part.name not in ("real", "imag"):
        return tuning.COMPLEX_PENALTY * (tuning.COST_OF_COMPLEX_MODULUS if part.name == "absolute" else weight)
    return weight


@derived_function
def _own_cost(node: Node) -> int:
    return 1 + sum(expr_cost(part) for part in node.parts if isinstance(part, Expr))


def _work(body: Iterable[Node], ranges: Sequence[Range], unknown: frozenset[str]) -> Index:
    """The work of a body inside the `ranges`, at its greatest over them, and without the `unknown` symbols."""
    total = ZERO
    for node in body:
        if isinstance(node, Counted):
            trips = bound(node.extent, ranges, True, unknown) or as_index(tuning.UNKNOWN_TRIPS)
            inner = _work(node.body, [*ranges, Range(node.symbol, node.start, node.stop)], unknown)
            is_scalar = inner.is_constant and (not isinstance(node, Map) or node.contains(Assign, Check))
            total += trips * inner * (tuning.SCALAR_PENALTY if is_scalar else 1)
        elif isinstance(node, LibraryCall):
            total += bound(node.work, ranges, True, unknown) or tuning.UNKNOWN_TRIPS
        else:
            repeats = tuning.UNKNOWN_TRIPS * tuning.SCALAR_PENALTY if isinstance(node, While) else 1
            total += _own_cost(node) + _work(node.children, ranges, unknown) * repeats
    return total


@lru_cache(maxsize=4096)
def _step_cost(subset: tuple[Index, ...], symbol: str, strides: tuple[Index, ...]) -> int:
    pairs = zip(subset, strides, strict=True)
    moving = [index * stride for index, stride in pairs if symbol in index.symbols or symbol in stride.symbols]
    stride = typical(sum(moving, ZERO), symbol).coefficient(symbol)
    return min(abs(stride.offset), FAR) if stride is not None and stride.is_constant else FAR
