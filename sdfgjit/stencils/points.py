"""The scalar code for one point of a stencil."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.stencils.language import Access
from sdfgjit.stencils.program import Border, Program


class Place(NamedTuple):
    """A coordinate, `base + shift`. Unless it is known to be inside, it wraps around."""

    base: str
    shift: int = 0


Point = tuple[Place, ...]


@dataclass
class PointCode:
    """The lines of a tasklet for one point. Each name is computed once for each point at which it is needed.

    The `interior` axes need no boundary. It is not for the points that the program leaves untouched. `reads` has the
    connector for each element. The names that it makes up start with `prefix`.
    """

    program: Program
    dtypes: Mapping[str, np.dtype[Any]]
    indices: Sequence[str]
    shape: Sequence[Any]
    prefix: str
    interior: Iterable[int]

    def __post_init__(self) -> None:
        without_boundary = (axis for axis, own in enumerate(self.program.reach) if own == self.program.untouched[axis])
        self._interior = {*self.interior, *without_boundary}
        self._centre = tuple(map(Place, self.indices))
        self._known: dict[tuple[str, Point], str] = {}
        self.reads: dict[str, str] = {}
        self.lines: list[str] = []
        self.operations = 0

    def store(self, name: str, connector: str, dtype: np.dtype[Any]) -> None:
        """Add the lines that give an output's connector its value."""
        value = f"np.{dtype.name}({self._value(name, self._centre)})"
        sides = zip(self.program.skipped[name], self.program.untouched, strict=True)
        visited = tuple((low if low > start else 0, high if high > end else 0) for (low, high), (start, end) in sides)
        inside = self._inside(self._centre, visited)
        if inside and name not in self.program.fill:
            self.lines.append(f"if {inside}: {connector} = {value}")
        else:
            self.lines.append(f"{connector} = {_choice(inside, value, self.program.fill.get(name, 0), dtype)}")

    def _value(self, name: str, point: Point) -> str:
        """The variable or connector that holds a name's value at a point."""
        if name in self.program.inputs:
            element = ", ".join(self._index(point[axis], axis) for axis in self.program.axes[name])
            return self.reads.setdefault(f"{name}[{element}]" if element else name, f"{self.prefix}x{len(self.reads)}")
        if (name, point) not in self._known:
            formula = self.program.formulas[name]
            text = formula.text(lambda access: self._read(access, point))
            self._known[name, point] = variable = f"{self.prefix}v{len(self._known)}"
            self.lines.append(f"{variable} = {text}")
            self.operations += formula.operations
        return self._known[name, point]

    def _read(self, access: Access, point: Point) -> str:
        """The code for an access from a point, with its field's boundary condition."""
        program, name = self.program, access.name
        if not access.offsets:
            return self._value(name, point)
        boundary, offsets, dtype = program.boundary[name], program.offsets(access), self.dtypes[name]
        source = list(point)
        for axis, (place, offset) in enumerate(zip(point, offsets, strict=True)):
            if axis in self._interior or boundary == "periodic" or not offset:
                source[axis] = Place(place.base, place.shift + offset)
            else:  # A load is never conditional, so it is clamped even where its value is not used.
                moved, last = f"{self._index(place, axis)} + {offset}", f"{self.shape[axis]} - 1"
                source[axis] = Place(f"min({moved}, {last})" if offset > 0 else f"max({moved}, 0)")
        value = f"np.{dtype.name}({self._value(name, tuple(source))})"
        value = _choice(self._inside(tuple(source), program.skipped[name]), value, program.fill.get(name, 0), dtype)
        if isinstance(boundary, str):
            return value
        return _choice(self._inside(point, tuple((-offset, offset) for offset in offsets)), value, boundary, dtype)

    def _index(self, place: Place, axis: int) -> str:
        """The code for a coordinate, wrapped into its axis unless that is interior."""
        if not place.shift:
            return place.base
        moved, extent = f"{place.base} + {place.shift}", self.shape[axis]
        # The clamps change nothing, but let the compiler prove that a remainder is in range.
        return moved if axis in self._interior else f"max(min(({moved}) % max({extent}, 1), {extent} - 1), 0)"

    def _inside(self, point: Point, border: Border) -> str:
        """The condition that a point is not on a border, or nothing if that is certain."""
        conditions = []
        for axis, (place, (low, high)) in enumerate(zip(point, border, strict=True)):
            if axis in self._interior:
                continue
            index = self._index(place, axis)
            if low > 0:
                conditions.append(f"({index} >= {low})")
            if high > 0:
                conditions.append(f"({index} < {self.shape[axis]} - {high})")
        return " & ".join(conditions)


def _choice(condition: str, value: str, constant: complex, dtype: np.dtype[Any]) -> str:
    """The code for `value` where the condition holds, and a constant elsewhere. An empty condition always holds."""
    if not condition:
        return value
    number = np.asarray(constant).astype(dtype).item()
    literal = f"complex({number.real}, {number.imag})" if dtype.kind == "c" else repr(number)
    return f"np.where({condition}, {value}, np.{dtype.name}({literal}))[()]"
