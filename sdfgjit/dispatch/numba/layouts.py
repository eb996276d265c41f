"""Native tests that an argument has the fingerprint of the one that a specialization was traced for."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from sdfgjit.cpu.codegen.writer import FunctionWriter
from sdfgjit.frontend.boundary.fingerprint import SMALL_INTEGER, strided_layout


class Conditions:
    """Each method writes a test, and gives the name of its outcome."""

    def __init__(self, out: FunctionWriter) -> None:
        self._out = out

    def all_of(self, conditions: Sequence[str]) -> str:
        return reduce(lambda left, right: self._out.value(f"and i1 {left}, {right}"), conditions, "true")

    def scalar_like(self, example: object, place: str) -> str:
        if type(example) is bool:
            return self._out.value(f"icmp {'ne' if example else 'eq'} i8 {self._out.value(f'load i8, ptr {place}')}, 0")
        if type(example) is int:
            magnitude = self._magnitude(self._out.value(f"load i64, ptr {place}"))
            return self._compare("ult" if abs(example) < SMALL_INTEGER else "uge", magnitude, SMALL_INTEGER)
        return "true"

    def array_like(self, example: NDArray[Any], address: str, shape: Sequence[str], strides: Sequence[str]) -> str:
        """`example` is aligned, and its strides are whole elements."""
        size, axes = example.itemsize, list(zip(shape, strides, strict=True))
        is_aligned = self._divides(example.dtype.alignment, address)
        is_empty = self._any_of([self._compare("eq", extent, 0) for extent in shape])
        is_c, is_fortran = (self._any_of([is_empty, self._is_dense(order, size)]) for order in (axes[::-1], axes))
        if example.flags.c_contiguous:
            return self.all_of([is_aligned, is_c])
        if example.flags.f_contiguous:
            return self.all_of([is_aligned, self._not(is_c), is_fortran])
        return self.all_of([is_aligned, self._not(is_c), self._not(is_fortran), *self._strided_like(example, axes)])

    def _strided_like(self, example: NDArray[Any], axes: Sequence[tuple[str, str]]) -> list[str]:
        layout, size = strided_layout(example), example.itemsize
        assert layout is not None
        order, known, is_self_overlapping = layout
        tests = [self._divides(size, stride) for _, stride in axes]
        for (_, stride), elements in zip(axes, known, strict=True):
            tests += [self._compare("eq" if elements == step else "ne", stride, step * size) for step in (0, 1)]
        steps = [self._magnitude(stride) for _, stride in axes]
        tests += [self._compare("uge" if a < b else "ugt", steps[a], steps[b]) for a, b in pairwise(order)]
        reach, collisions = str(size), []
        for axis in reversed(order):
            last = self._out.value(f"sub i64 {axes[axis][0]}, 1")
            collisions.append(self.all_of([self._compare("sgt", last, 0), self._compare("ult", steps[axis], reach)]))
            reach = self._out.value(f"add i64 {reach}, {self._out.value(f'mul i64 {steps[axis]}, {last}')}")
        return [*tests, self._any_of(collisions) if is_self_overlapping else self._not(self._any_of(collisions))]

    def _is_dense(self, fastest_first: Sequence[tuple[str, str]], size: int) -> str:
        step, tests = str(size), []
        for extent, stride in fastest_first:
            tests.append(self._any_of([self._compare("eq", extent, 1), self._compare("eq", stride, step)]))
            step = self._out.value(f"mul i64 {step}, {extent}")
        return self.all_of(tests)

    def _any_of(self, conditions: Sequence[str]) -> str:
        return reduce(lambda left, right: self._out.value(f"or i1 {left}, {right}"), conditions, "false")

    def _not(self, condition: str) -> str:
        return self._out.value(f"xor i1 {condition}, true")

    def _compare(self, relation: str, left: str, right: str | int) -> str:
        return self._out.value(f"icmp {relation} i64 {left}, {right}")

    def _divides(self, power_of_two: int, value: str) -> str:
        return self._compare("eq", self._out.value(f"and i64 {value}, {power_of_two - 1}"), 0)

    def _magnitude(self, value: str) -> str:
        return self._out.value(f"call i64 @llvm.abs.i64(i64 {value}, i1 false)")
