"""The loops that a ufunc runs around its kernel, as code that gives the same values when run and when traced.

A kernel of `vectorize` maps numbers to a number. One of `guvectorize` gets the core of each operand, which is a view
of its last axes, and stores into the cores of the outputs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Value

# The names of each operand's core axes, as in "(m, n), (n) -> (m)". The inputs come first.
Cores = tuple[tuple[str, ...], ...]


def map_elements(kernel: Callable[..., Any], dtype: str, *operands: Any) -> Any:
    """The array of the kernel's values for the broadcast operands, which are numbers and at least one array."""
    out = _empty_result(dtype, *operands)
    spread = [np.broadcast_to(each, out.shape) if isinstance(each, np.ndarray) else each for each in operands]
    for position in np.ndindex(out.shape):
        out[position] = kernel(*[each[position] if isinstance(each, np.ndarray) else each for each in spread])
    return out


def _empty_result(dtype: str, *operands: Any) -> Any:
    """An array with the shape and the axis order that a ufunc gives its result."""
    dtypes = [None] * len(operands) + [dtype]
    return np.nditer([*operands, None], ["zerosize_ok"], op_dtypes=dtypes).operands[-1]


@replaces(_empty_result)
def _allocate_result(b: Builder, dtype: str, *operands: Value) -> Value:
    given = [each for each in operands if isinstance(each, ArrayValue)]
    shape = arrays.broadcast_shape(b, [each.shape for each in given])
    return b.allocate(np.dtype(dtype), shape, arrays.result_order(b, given, len(shape)), "result")


def call_ufunc(kernel: Callable[..., Any], dtypes: tuple[str, ...], inputs: tuple[Any, ...], out: Any) -> Any:
    """The result of a call from Python, for the loop with these dtypes. `out` may be None."""
    converted = [np.asarray(each, dtypes[place]) for place, each in enumerate(inputs)]
    operands = [each if each.ndim else each[()] for each in converted]
    if sum([each.ndim for each in converted]):
        result = map_elements(kernel, dtypes[-1], *operands)
    else:
        result = np.asarray(kernel(*operands), dtypes[-1])[()]
    if out is None:
        return result
    np.copyto(out, result, "unsafe")  # The choice of the loop has checked the cast.
    return out


def map_cores(
    kernel: Callable[..., Any], cores: Cores, takes_array: tuple[bool, ...], inputs: int, *operands: Any
) -> None:
    """Call the kernel at each position of the outer axes. It `takes_array` of one element for some empty cores."""
    given = [np.asarray(each) for each in operands]
    outer = _outer_shape(cores, given)
    for place, each in enumerate(given):
        for axis, name in enumerate(cores[place]):
            if each.shape[axis - len(cores[place])] != _extent(name, cores, given):
                raise ValueError("an operand has a mismatch in its core dimension")
        if place >= inputs and each.shape[: each.ndim - len(cores[place])] != outer:
            raise ValueError("an output does not have the shape that the operands broadcast to")
    for position in np.ndindex(outer):
        kernel(*[_core(x, len(cores[k]), takes_array[k], position, k >= inputs) for k, x in enumerate(given)])


def call_gufunc(
    kernel: Callable[..., Any],
    cores: Cores,
    takes_array: tuple[bool, ...],
    dtypes: tuple[str, ...],
    inputs: tuple[Any, ...],
    outputs: tuple[Any, ...],
) -> Any:
    """The result of a call from Python, for the loop with these dtypes. Without `outputs`, it makes them."""
    given = [np.asarray(each, dtypes[place]) for place, each in enumerate(inputs)]
    if outputs:
        map_cores(kernel, cores, takes_array, len(inputs), *given, *outputs)
        return outputs if outputs[1:] else outputs[0]
    outer = _outer_shape(cores, given)
    shapes = [outer + tuple([_extent(name, cores, given) for name in core]) for core in cores[len(inputs) :]]
    made = [np.empty(shape, dtypes[len(inputs) + place]) for place, shape in enumerate(shapes)]
    map_cores(kernel, cores, takes_array, len(inputs), *given, *made)
    results = tuple([each if each.ndim else each[()] for each in made])
    return results if results[1:] else results[0]


def _outer_shape(cores: Cores, operands: list[Any]) -> tuple[int, ...]:
    """The shape that the operands' outer axes broadcast to."""
    return np.broadcast_shapes(*[each.shape[: each.ndim - len(cores[place])] for place, each in enumerate(operands)])


def _extent(name: str, cores: Cores, operands: list[Any]) -> Any:
    """The extent of the first core axis with this name."""
    place, axis = _first_axis(name, cores)
    return operands[place].shape[axis]


def _first_axis(name: str, cores: Cores) -> tuple[int, int]:
    """The first operand that has a core axis of this name, and that axis, counted from the end."""
    return next((place, core.index(name) - len(core)) for place, core in enumerate(cores) if name in core)


replaces(_first_axis)(lambda b, name, cores: _first_axis(name, cores))


def _core(operand: Any, rank: int, takes_array: bool, position: tuple[int, ...], is_output: bool) -> Any:
    """What the kernel gets of an operand. `np.broadcast_to` will not do, since a kernel may store into an input."""
    outer = operand.shape[: operand.ndim - rank]
    key = position[len(position) - len(outer) :]
    if not is_output:
        key = tuple([min(index, outer[axis] - 1) for axis, index in enumerate(key)])
    return operand[key + (None,)] if takes_array and not rank else operand[key]
