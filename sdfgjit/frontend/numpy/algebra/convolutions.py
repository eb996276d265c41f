"""`np.convolve` and `np.correlate`: sliding sums of products."""

from functools import partial

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, atleast_1d
from sdfgjit.frontend.numpy.shapes import flip
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import FALSE, Expr, Read, at_most, constant, index_value, negation, operation
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum
from sdfgjit.ir.summation import Summand

# Results are summed this many bytes at a time, side by side in vector registers.
_TILE_BYTES = 256
# Up to this many real taps, NumPy has a loop of its own, which rounds each product. A longer kernel goes to BLAS.
_MOST_ROUNDED_TAPS = 11


@replaces(np.convolve)
def convolve(b: Builder, a: Value, v: Value, mode: str = "full") -> Value:
    return _convolution(b, *_operands(b, atleast_1d(b, a), atleast_1d(b, v), mode), mode, leans_right=False)


@replaces(np.correlate)
def correlate(b: Builder, a: Value, v: Value, mode: str = "valid") -> Value:
    first, second = _operands(b, as_array(b, a), as_array(b, v), mode)
    mirrored = flip(b, ufuncs.conjugate_method(b, second))
    return _convolution(b, first, mirrored, mode, leans_right=True)


def _operands(b: Builder, first: ArrayValue, second: ArrayValue, mode: str) -> tuple[ArrayValue, ArrayValue]:
    """Both vectors in memory, in their common dtype."""
    if mode not in ("full", "same", "valid") or first.ndim != 1 or second.ndim != 1:
        raise UnsupportedError("this form of a convolution", "give two vectors, and spell the mode out")
    for each in (first, second):
        b.check(at_most(1, each.size), ValueError, "an operand of a convolution is empty")
    dtype = v.supported(np.result_type(first.dtype, second.dtype))
    return arrays.in_memory(b, first, dtype), arrays.in_memory(b, second, dtype)


def _convolution(b: Builder, first: ArrayValue, second: ArrayValue, mode: str, leans_right: bool) -> Value:
    """The convolution, with the shorter vector as the kernel.

    With `leans_right`, the "same" part starts one later if the second operand is longer and the first even.
    """
    in_order = partial(_filtered, b, first, second, mode, False)
    swapped = partial(_filtered, b, second, first, mode, leans_right)
    return conditional(b, at_most(second.size, first.size), in_order, swapped)


def _filtered(b: Builder, signal: ArrayValue, kernel: ArrayValue, mode: str, leans_right: bool) -> ArrayValue:
    """The signal convolved with a kernel that is no longer than it.

    Results that take every tap are summed in tiles. Those at the two ends, and the rest of the last tile, go one by
    one.
    """
    dtype, (size,), (taps,) = signal.dtype, signal.shape, kernel.shape
    # How many results come before the first that takes every tap, and how many there are.
    lead = {"full": taps - 1, "same": (taps - int(leans_right)) // 2, "valid": ZERO}[mode]
    length = {"full": size + taps - 1, "same": size, "valid": size - taps + 1}[mode]
    weights = arrays.stored(b, arrays.converted(b, flip(b, kernel), dtype), "weights").reader()
    out, zero = b.allocate(dtype, [length], hint="filtered"), constant(0, dtype)

    is_rounded = at_most(taps, _MOST_ROUNDED_TAPS) if dtype.kind == "f" else FALSE

    def term(result: Index, tap: Index, name: str = "multiply") -> Expr:
        return operation(name, dtype, signal.reader()([result - lead + tap]), weights([tap]))

    width = as_index(_TILE_BYTES // max(dtype.itemsize, 4))
    tiles = b.index(index_value((size - taps + 1) // width), "tiles", EXTENT_RANGE)
    with b.nest([tiles]) as (tile,):
        sums, first = b.allocate(dtype, [width], hint="sums"), lead + tile * width
        arrays.fill(b, sums, arrays.everywhere(zero))
        for name, condition in (("multiply", is_rounded), ("product", negation(is_rounded))):
            with b.when(condition), b.nest([taps], kind=nodes.Loop) as (tap,), b.nest([width]) as (lane,):
                arrays.store_element(b, sums, [lane], term(first + lane, tap, name), "add")
        with b.nest([width]) as (lane,):
            arrays.store_element(b, out, [first + lane], sums.reader()([lane]))
    for start, stop in ((ZERO, lead), (lead + tiles * width, length)):
        with b.nest([stop - start]) as (k,):
            low, high = maximum(lead - start - k, 0), minimum(size + lead - start - k, taps)
            total = b.variable(zero, "total")
            with b.nest([high - low]) as (tap,):
                value = term(start + k, low + tap)
                b.emit(nodes.Tasklet(total, Summand(value, tap, ONE, taps).expr if dtype.kind == "f" else value, "add"))
            arrays.store_element(b, out, [start + k], Read(dtype, total))
    return out
