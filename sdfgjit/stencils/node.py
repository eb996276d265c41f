"""The stencil node."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.ma import MaskedArray

from sdfgjit.ops.definition import LibraryNode, require
from sdfgjit.stencils import arrays
from sdfgjit.stencils.program import Program

Boundary = complex | str


class Stencil(LibraryNode):
    """Assignments such as `out = u[1, 0] - u[0, 0]`, at every point of a domain. Indices are relative.

    `boundary` says what lies outside a field: a number, "copy", "periodic" or "shrink". Where an output is skipped
    because of "shrink", it gets `fill`, or else keeps its value. Both may be dicts by name. `axes` has the domain's
    axes for each input that lacks some.
    """

    inputs: Sequence[str] = field()  # type: ignore[misc, assignment]
    outputs: Sequence[str] = field()  # type: ignore[misc, assignment]
    code: str = field()
    boundary: Boundary | Mapping[str, Boundary] = field(default="shrink", kw_only=True)
    axes: Mapping[str, Sequence[int]] | None = field(default=None, kw_only=True)
    fill: complex | Mapping[str, complex] | None = field(default=None, kw_only=True)

    # Derived from the fields, for each instance.
    _program: ClassVar[Program]
    _filling: ClassVar["Stencil | None"]
    _counts: ClassVar[tuple[int, int]]
    _usage: ClassVar[str]

    def __post_init__(self) -> None:
        if not (isinstance(self.code, str) and all(isinstance(x, (list, tuple)) for x in (self.inputs, self.outputs))):
            raise TypeError("write Stencil(inputs, outputs, code), with two lists of names and a string")
        for name, value in self.attributes.items():
            object.__setattr__(self, name, _frozen(value))
        object.__setattr__(self, "_program", Program(self))
        # New outputs have no value to keep. A node of its own says so, and spares a pass that clears them.
        program = self._program
        kept = list(filter(program.has_old_border, self.outputs))
        filling = replace(self, fill=program.fill | dict.fromkeys(kept, 0)) if kept else None
        object.__setattr__(self, "_filling", filling)
        object.__setattr__(self, "_counts", (len(self.inputs), len(self.inputs) + len(self.outputs)))
        usage = f"the stencil takes `{', '.join(self.inputs)}` and then, optionally, `{', '.join(self.outputs)}`"
        object.__setattr__(self, "_usage", usage)

    def __call__(self, *operands: Any) -> Any:
        if len(operands) not in self._counts:
            raise TypeError(self._usage)
        if any(isinstance(each, MaskedArray) for each in operands):
            raise TypeError("a stencil would ignore a mask; pass `array.filled(np.nan)` or `array.data`")
        filling = self._filling
        return LibraryNode.__call__(self if filling is None or len(operands) > len(self.inputs) else filling, *operands)

    def allocate(self, *inputs: Any) -> Any:
        sources, dtypes = self.untraced("_outputs_for", *[(each.ndim, each.dtype) for each in inputs])
        shape = tuple([inputs[operand].shape[axis] for operand, axis in sources])
        return tuple([np.empty(shape, dtype) for dtype in dtypes])

    def validate(self, *operands: Any) -> None:
        for operand, axis, source, along, message in self.untraced("_extents", *[(x.ndim, x.dtype) for x in operands]):
            if operands[operand].shape[axis] != operands[source].shape[along]:
                raise ValueError(message)

    def cost(self, *shapes: Any) -> Any:
        return sum(formula.operations for formula in self._program.formulas.values()) * np.prod(shapes[-1])

    @cached_property
    def _places(self) -> dict[str, tuple[int, ...]]:
        """The axes of each operand."""
        program = self._program
        return {x: program.axes[x] for x in self.inputs} | dict.fromkeys(self.outputs, tuple(range(program.ndim)))

    def _outputs_for(self, *operands: tuple[int, np.dtype[Any]]) -> tuple[Any, ...]:
        """For each axis, the operand and its axis that give the extent; and the dtypes of the outputs."""
        sources: dict[int, tuple[int, int]] = {}
        for position, ((name, axes), (ndim, dtype)) in enumerate(zip(self._places.items(), operands, strict=False)):
            require(ndim == len(axes), f"the stencil's `{name}` must have {len(axes)} axes, not {ndim}")
            require(dtype.kind in "biufc", f"the stencil's `{name}` must hold numbers, not {dtype}")
            sources = {axis: (position, own) for own, axis in enumerate(axes)} | sources
        program = self._program
        dtypes = program.dtypes([dtype for _, dtype in operands[: len(self.inputs)]])
        shifted = {name: program.boundary[name] for name, offsets in program.accesses if any(offsets or ())}
        for name, value in (*shifted.items(), *program.fill.items()):
            _check_constant(name, value, dtypes[name])
        return tuple(sources[axis] for axis in sorted(sources)), tuple(dtypes[name] for name in self.outputs)

    def _extents(self, *operands: tuple[int, np.dtype[Any]]) -> tuple[Any, ...]:
        """The pairs of extents that must be equal, each with its message."""
        sources, dtypes = self._outputs_for(*operands)
        for name, own, (_, given) in zip(self.outputs, dtypes, operands[len(self.inputs) :], strict=True):
            if not np.can_cast(own, given, "same_kind"):
                raise TypeError(f"the stencil's `{name}` is {own}, and cannot be stored as {given}")
            _check_constant(name, self._program.fill.get(name, 0), given)
        names, pairs = list(self._places), []
        for position, (name, axes) in enumerate(self._places.items()):
            for own, axis in enumerate(axes):
                message = f"the stencil's `{names[sources[axis][0]]}` and `{name}` differ along axis {axis}"
                pairs.append((position, own, *sources[axis], message))
        return tuple(pairs)


@Stencil.expansion("numpy", target="python")
def _in_numpy(node: Stencil, *operands: Any) -> None:
    arrays.run(node._program, operands[: len(node.inputs)], operands[len(node.inputs) :])


def _check_constant(name: str, value: Any, dtype: np.dtype[Any]) -> None:
    """Raise unless a boundary or fill value fits the dtype of its field."""
    if not isinstance(value, str) and dtype.kind != "c":
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
        fits = not isinstance(value, complex) and (dtype.kind == "f" or (low <= value <= high and value % 1 == 0))
        require(fits, f"the stencil's `{name}` is {dtype}, which cannot hold {value}")


def _frozen(value: Any) -> Any:
    """A setting in the form that a node's field can hold."""
    if isinstance(value, (Mapping, list, tuple)):
        return tuple(map(_frozen, value.items() if isinstance(value, Mapping) else value))
    return value.item() if isinstance(value, np.generic) else value
