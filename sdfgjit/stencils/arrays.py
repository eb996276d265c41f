"""A stencil in plain NumPy, which is its reference meaning."""

from typing import Any

import numpy as np

from sdfgjit.stencils.language import Access
from sdfgjit.stencils.program import Border, Program, evaluated


def run(program: Program, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
    """Store a stencil's outputs."""
    shape = outputs[0].shape
    values = {
        name: np.expand_dims(array, tuple(set(range(program.ndim)) - set(program.axes[name])))
        for name, array in zip(program.inputs, inputs, strict=True)
    }

    def stored(name: str, old: Any) -> Any:
        """The array `old`, with a name's values wherever they are computed, and its fill elsewhere."""
        if name in program.fill:
            old[...] = np.asarray(program.fill[name]).astype(old.dtype)
        inner = _inner(program.skipped[name], shape)
        old[inner] = np.broadcast_to(values[name], shape)[inner]
        return old

    def read(access: Access) -> Any:
        """An access's values over the whole domain."""
        name, value = access.name, values[access.name]
        if not access.offsets:
            return value
        field = value if name in program.inputs else stored(name, np.zeros(shape, np.asarray(value).dtype))
        for axis, offset in enumerate(program.offsets(access)):
            field = _shifted(field, axis, offset, program.boundary[name]) if offset and field.size else field
        return field

    for name, formula in program.formulas.items():
        values[name] = evaluated(formula, {access: read(access) for access in formula.accesses})
    # Inputs may be the outputs' memory, so nothing is stored until all is known.
    results = [stored(name, out.copy()) for name, out in zip(program.outputs, outputs, strict=True)]
    for out, result in zip(outputs, results, strict=True):
        out[...] = result


def _inner(border: Border, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The subscript of the points that are not on a border."""
    return tuple(slice(low, max(extent - high, 0)) for (low, high), extent in zip(border, shape, strict=True))


def _shifted(field: Any, axis: int, offset: int, boundary: Any) -> Any:
    """The field as it is read at an offset along one axis."""
    extent = field.shape[axis]
    places = np.arange(extent) + offset
    result = field.take(places % extent if boundary == "periodic" else places.clip(0, extent - 1), axis)
    if not isinstance(boundary, str):
        np.moveaxis(result, axis, 0)[(places < 0) | (places >= extent)] = np.asarray(boundary).astype(field.dtype)
    return result
