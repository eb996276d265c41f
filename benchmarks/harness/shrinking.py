"""Shrinks a kernel's sizes to what an emulator or a simulator can run in a moment."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.harness import inputs
from benchmarks.harness.case import Case

# On a GPU, loops of up to 8,192 iterations take a path of its own, in one block. The margin is for a stencil's border.
ENOUGH_ELEMENTS = 12_000
MOST_STEPS = 6
# An integer this small is a radix or a number of channels, rather than a size.
_LEAST_SIZE = 4
_EXPONENTS = [step / 40 for step in range(8, 41)]


def shrink(case: Case, enough: int = ENOUGH_ELEMENTS) -> Case:
    """The same kernel at the smallest sizes that leave an argument or a result with `enough` elements.

    Each integer parameter n becomes n ** p, for one p of at most 1: unlike a cap, a power keeps unequal extents
    unequal. Sizes never grow, so a kernel that is smaller than `enough` stays so. An integer on which no shape depends
    counts steps, and is cut to `MOST_STEPS`.
    """
    integers = {name: value for name, value in case.parameters.items() if type(value) is int and value > _LEAST_SIZE}
    are_steps_known = False
    for exponent in _EXPONENTS:
        trial = _with(case, {name: max(_LEAST_SIZE, round(n**exponent)) for name, n in integers.items()})
        shapes = _shapes(trial)
        if shapes is None:
            continue
        if not are_steps_known:
            steps = {name: min(integers[name], MOST_STEPS) for name in _step_counts(trial, integers)}
            integers = {name: n for name, n in integers.items() if name not in steps}
            case, trial = _with(case, steps), _with(trial, steps)
            are_steps_known = True
        if max(map(math.prod, shapes), default=0) >= enough:
            return trial
    return case


def _step_counts(case: Case, integers: dict[str, int]) -> Iterator[str]:
    """The names of the integers on which no shape depends."""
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
    """The shapes of the arguments and results. None if NumPy rejects the sizes, as a filter wider than its image."""
    try:
        with np.errstate(all="ignore"):
            outputs = inputs.compute(case).reference
    except (ValueError, IndexError, ArithmeticError):
        return None
    return [np.shape(value) for _, value in outputs.labelled(outputs.arrays)]
