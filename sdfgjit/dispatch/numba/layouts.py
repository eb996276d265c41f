"""Native tests that an argument has the fingerprint of the one that a specialization was traced for.

They mirror `frontend.boundary.fingerprint`. Each function writes a test, and returns the name of its outcome.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from sdfgjit.dispatch.native.writer import NativeWriter
from sdfgjit.frontend.boundary.fingerprint import SMALL_INTEGER
from sdfgjit.frontend.introspection.classes import strided_layout

# The extent and the stride in bytes of each axis.
Axes = Sequence[tuple[str, str]]


def scalar_like(out: NativeWriter, example: object, place: str) -> str:
    """Test that the number at `place` is the same bool as the example, or an integer of the same class of size."""
    if type(example) is bool:
        return out.compare("ne" if example else "eq", out.field("i8", place), 0, "i8")
    if type(example) is int:
        magnitude = _magnitude(out, out.field("i64", place))
        return out.compare("ult" if abs(example) < SMALL_INTEGER else "uge", magnitude, SMALL_INTEGER)
    return "true"


def array_like(out: NativeWriter, example: NDArray[Any], address: str, axes: Axes) -> str:
    """Test that an array has the layout of the example, which is aligned and has strides of whole elements."""
    is_aligned = _divides(out, example.dtype.alignment, address)
    is_empty = out.any_of(*(out.compare("eq", extent, 0) for extent, _ in axes))
    is_c, is_fortran = (out.any_of(is_empty, _is_dense(out, order, example.itemsize)) for order in (axes[::-1], axes))
    if example.flags.c_contiguous:
        return out.all_of(is_aligned, is_c)
    if example.flags.f_contiguous:
        return out.all_of(is_aligned, out.negated(is_c), is_fortran)
    return out.all_of(is_aligned, out.negated(is_c), out.negated(is_fortran), _strided_like(out, example, axes))


def _strided_like(out: NativeWriter, example: NDArray[Any], axes: Axes) -> str:
    """Test that `strided_layout` would give what it gives for the example."""
    layout, size = strided_layout(example), example.itemsize
    assert layout is not None
    order, known, is_self_overlapping = layout
    tests = [_divides(out, size, stride) for _, stride in axes]
    for (_, stride), elements in zip(axes, known, strict=True):
        tests += [out.compare("eq" if elements == step else "ne", stride, step * size) for step in (0, 1)]
    steps = [_magnitude(out, stride) for _, stride in axes]
    tests += [out.compare("uge" if a < b else "ugt", steps[a], steps[b]) for a, b in pairwise(order)]
    # Elements may overlap if an axis steps by less than the faster axes span.
    span, collisions = str(size), []
    for axis in reversed(order):
        last = out.value(f"sub i64 {axes[axis][0]}, 1")
        collisions.append(out.all_of(out.compare("sgt", last, 0), out.compare("ult", steps[axis], span)))
        reach = out.value(f"mul i64 {steps[axis]}, {last}")
        span = out.value(f"add i64 {span}, {reach}")
    overlaps = out.any_of(*collisions)
    return out.all_of(*tests, overlaps if is_self_overlapping else out.negated(overlaps))


def _is_dense(out: NativeWriter, fastest_first: Axes, size: int) -> str:
    step, tests = str(size), []
    for extent, stride in fastest_first:
        tests.append(out.any_of(out.compare("eq", extent, 1), out.compare("eq", stride, step)))
        step = out.value(f"mul i64 {step}, {extent}")
    return out.all_of(*tests)


def _divides(out: NativeWriter, power_of_two: int, value: str) -> str:
    return out.compare("eq", out.value(f"and i64 {value}, {power_of_two - 1}"), 0)


def _magnitude(out: NativeWriter, value: str) -> str:
    return out.value(f"call i64 @llvm.abs.i64(i64 {value}, i1 false)")
