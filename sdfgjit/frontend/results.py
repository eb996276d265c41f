"""Recipes: how the values of a `Return` become the function's Python result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import values as v
from sdfgjit.frontend.arrays import stored
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.values import ArrayValue, Value
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet

# Takes the values returned and the arguments of the call.
Recipe = Callable[[Sequence[Any], tuple[Any, ...]], Any]


class Result:
    def __init__(self, b: Builder, value: Value) -> None:
        self._b = b
        self._arrays: dict[ArrayValue, int] = {}
        self._containers: set[int] = set()
        self.values: list[Expr | Memlet] = []
        self.recipe = self._recipe(value)

    def _output(self, value: Expr | Memlet) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _recipe(self, value: Value) -> Recipe:
        if source := getattr(value, "source", None):
            return lambda _, arguments: source(arguments)
        if isinstance(value, v.Number):
            kind, slot = value.kind, self._output(value.expr)
            return lambda outputs, _: kind(outputs[slot])
        if isinstance(value, ArrayValue):
            return self._array(value)
        if isinstance(value, v.Choice):
            return self._choice(value)
        if isinstance(value, (list, dict)):
            if id(value) in self._containers:
                raise UnsupportedError(f"returning {v.describe(value)} in two places", "return a copy of it")
            self._containers.add(id(value))
        if isinstance(value, (tuple, list, dict, slice)):
            parts, build = [self._recipe(member) for member in v.members(value)], _constructor(value)
            return lambda outputs, arguments: build([part(outputs, arguments) for part in parts])
        if not v.is_known(value):
            raise UnsupportedError(f"returning {v.describe(value)}", "return arrays, numbers, or containers of them")
        return lambda *_: value

    def _choice(self, value: v.Choice) -> Recipe:
        *options, (_, otherwise) = value.alternatives
        recipes = [(self._output(condition), self._recipe(member)) for condition, member in options]
        default = self._recipe(otherwise)

        def build(outputs: Sequence[Any], arguments: tuple[Any, ...]) -> Any:
            return next((recipe for slot, recipe in recipes if outputs[slot]), default)(outputs, arguments)

        return build

    def _array(self, array: ArrayValue) -> Recipe:
        if array not in self._arrays:
            self._arrays[array] = self._output(stored(self._b, array, "result").stored[0])
        slot, part, is_writeable = self._arrays[array], array.part, array.writeable

        def build(outputs: Sequence[Any], _: tuple[Any, ...]) -> Any:
            result = getattr(outputs[slot], part) if part else outputs[slot]
            if result.flags.writeable and not is_writeable:
                result = np.ndarray.view(result)
                result.flags.writeable = False
            return result

        return build


def _constructor(value: Value) -> Callable[[list[Any]], Any]:
    kind = type(value)
    if isinstance(value, dict):
        keys = list(value)
        return lambda parts: dict(zip(keys, parts, strict=True))
    if isinstance(value, list):
        return list
    return tuple if kind is tuple else lambda parts: kind(*parts)
