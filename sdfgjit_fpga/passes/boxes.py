"""A box is the view of an array that an access walks in a rectangular nest. A stencil's taps share one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Counted

Offset = tuple[int, ...]
# Accesses that lie further apart are read separately.
_WIDEST_STENCIL = 16


def view_of(element: Memlet, scopes: Sequence[Counted]) -> Memlet | None:
    """None unless each index moves by constant steps."""
    slopes = (index.coefficient(scope.symbol) for index in element.subset for scope in scopes)
    if not all(slope is not None and slope.is_constant for slope in slopes):
        return None
    placed = {scope.symbol: scope.start + axis for scope, axis in zip(scopes, axes(len(scopes)), strict=True)}
    subset = tuple(index.substitute(placed) for index in element.subset)
    return Memlet(element.container, subset, tuple(scope.extent for scope in scopes))


def dimensions(view: Memlet) -> list[int] | None:
    """For each axis, the array's dimension that it alone walks, one by one. Then no element comes twice."""
    steps = [index - first for index, first in zip(view.subset, view.first().subset, strict=True)]
    walked = [steps.index(axis) for axis in axes(len(view.shape)) if axis in steps]
    return walked if len(walked) == len(view.shape) == sum(step is not ZERO for step in steps) else None


def offset(view: Memlet, base: Memlet) -> Offset | None:
    """How far a view is shifted from another, along the axes."""
    if (view.container, len(view.shape)) != (base.container, len(base.shape)):
        return None
    gaps = [own - other for own, other in zip(view.subset, base.subset, strict=True)]
    walked = dimensions(base)
    if walked is None or not all(gap.is_constant for gap in gaps):
        return (0,) * len(view.shape) if view is base else None
    if any(gap is not ZERO for k, gap in enumerate(gaps) if k not in walked):
        return None
    return tuple(gaps[k].offset for k in walked)


def hull(one: Memlet, other: Memlet) -> Memlet | None:
    """The box around both, if they differ only by a narrow border."""
    if (shift := offset(other, one)) is None:
        return None
    ends = [extent + step - own for extent, step, own in zip(other.shape, shift, one.shape, strict=True)]
    if not all(
        end.is_constant and max(abs(end.offset), abs(step)) <= _WIDEST_STENCIL
        for end, step in zip(ends, shift, strict=True)
    ):
        return None
    lows = [min(step, 0) for step in shift]
    shape = [extent + max(end.offset, 0) - low for extent, end, low in zip(one.shape, ends, lows, strict=True)]
    return one.view([axis + low for axis, low in zip(axes(len(lows)), lows, strict=True)], shape)


def contains(box: Memlet, view: Memlet) -> bool:
    return hull(box, view) is box


def shifted(view: Memlet, steps: Offset) -> Memlet:
    return view.view([axis + step for axis, step in zip(axes(len(steps)), steps, strict=True)], view.shape)


@dataclass(frozen=True, eq=False)
class Taps:
    """The reads of one array, in one scope, that come from one box. Each has its view."""

    box: Memlet
    views: dict[Memlet, Memlet]

    @property
    def domain(self) -> tuple[Index, ...]:
        return next(iter(self.views.values())).shape

    def offsets(self, box: Memlet) -> list[Offset]:
        return [found for view in self.views.values() if (found := offset(view, box)) is not None]


def grouped(views: dict[Memlet, Memlet]) -> list[Taps]:
    groups: list[Taps] = []
    for element, view in views.items():
        for position, group in enumerate(groups):
            if box := hull(group.box, view):
                groups[position] = Taps(box, group.views | {element: view})
                break
        else:
            groups.append(Taps(view, {element: view}))
    return groups
