"""Shrinks a kernel's sizes to what an emulator with one fiber for each CUDA thread can run in a moment."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import store
from benchmarks.case import Case

# Loops of up to 8,192 iterations take a path of their own, in one block. The margin is for a stencil's border.
ENOUGH_ELEMENTS = 12_000
MOST_STEPS = 6
# An integer this small is a radix or a number of channels, rather than a size.
_LEAST_SIZE = 4
_EXPONENTS = [step / 40 for step in range(8, 41)]


def shrink(case: Case, enough: int = ENOUGH_ELEMENTS) -> Case:
    """Raises the integer parameters to the least power that leaves an argument or a result with `enough` elements.

    Unlike a cap, a power keeps unequal extents unequal. An integer on which no shape depends counts steps.
    """
    integers = {name: value for name, value in case.parameters.items() if type(value) is int and value > _LEAST_SIZE}
    are_steps_known = False
    for exponent in _EXPONENTS:
        trial = _with(case, {name: max(_LEAST_SIZE, round(n**exponent)) for name, n in integers.items()})
        if (shapes := _shapes(trial)) is None:
            continue
        if not are_steps_known:
            steps = {name: min(integers[name], MOST_STEPS) for name in _step_counts(trial, integers)}
            integers = {name: n for name, n in integers.items() if name not in steps}
            case, trial, are_steps_known = _with(case, steps), _with(trial, steps), True
        if max(map(math.prod, shapes), default=0) >= enough:
            return trial
    return case


def _step_counts(case: Case, integers: dict[str, int]) -> Iterator[str]:
    shapes = _shapes(case)
    # The largest grow first and stay grown, so that a tall matrix never turns wide: an initializer may loop on that.
    for name in sorted(integers, key=lambda name: -integers[name]):
        case = _with(case, {name: case.parameters[name] + 1})
        before, shapes = shapes, _shapes(case)
        if shapes is not None and shapes == before:
            yield name


def _with(case: Case, parameters: dict[str, Any]) -> Case:
    return replace(case, parameters=case.parameters | parameters)


def _shapes(case: Case) -> list[tuple[int, ...]] | None:
    """Of the arguments and results. None if NumPy rejects these sizes, as for an image smaller than its filter."""
    try:
        with np.errstate(all="ignore"):
            outputs = store.compute(case).reference
    except (ValueError, IndexError, ArithmeticError):
        return None
    return [np.shape(value) for _, value in outputs.labelled(outputs.arrays)]
