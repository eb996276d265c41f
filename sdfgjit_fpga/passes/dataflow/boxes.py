"""Boxes: the views of an array that accesses walk in a rectangular nest. A box's axes are the nest's scopes.

In `map i in 0:N - 2`, the reads `u[i]` and `u[i + 2]` walk the views `u[0:N - 2]` and `u[2:N]`. They are the *taps* of
a stencil, at the offsets 0 and 2 in the one box `u[0:N]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Counted
from sdfgjit_fpga import tuning

Offset = tuple[int, ...]


def view_of(element: Memlet, scopes: Sequence[Counted]) -> Memlet | None:
    """Return the view that an element walks in these scopes, or None unless each index moves by constant steps."""
    slopes = (index.coefficient(scope.symbol) for index in element.subset for scope in scopes)
    if not all(slope is not None and slope.is_constant for slope in slopes):
        return None
    placed = {scope.symbol: scope.start + axis for scope, axis in zip(scopes, axes(len(scopes)), strict=True)}
    subset = tuple(index.substitute(placed) for index in element.subset)
    return Memlet(element.container, subset, tuple(scope.extent for scope in scopes))


def dimensions(view: Memlet) -> list[int] | None:
    """Return, for each of a view's axes, the array's dimension that it alone walks, one element at a time.

    It is None if there are no such dimensions. Where there are, no element comes twice.
    """
    steps = [index - first for index, first in zip(view.subset, view.first().subset, strict=True)]
    walked = [steps.index(axis) for axis in axes(len(view.shape)) if axis in steps]
    return walked if len(walked) == len(view.shape) == sum(step is not ZERO for step in steps) else None


def offset(view: Memlet, base: Memlet) -> Offset | None:
    """Return how far a view is shifted from another along each axis, or None if that is no constant."""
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
    """Return the box around two views, or None unless they differ only by a narrow border."""
    shift = offset(other, one)
    if shift is None:
        return None
    ends = [extent + step - own for extent, step, own in zip(other.shape, shift, one.shape, strict=True)]
    if not all(end.is_constant for end in ends):
        return None
    if any(abs(gap) > tuning.MAX_STENCIL_REACH for gap in (*shift, *(end.offset for end in ends))):
        return None
    lows = [min(step, 0) for step in shift]
    shape = [extent + max(end.offset, 0) - low for extent, end, low in zip(one.shape, ends, lows, strict=True)]
    return shifted(one, lows, shape)


def shifted(view: Memlet, steps: Sequence[int], shape: Sequence[Index]) -> Memlet:
    """Return the view of this shape that starts so many steps into another."""
    return view.view([axis + step for axis, step in zip(axes(len(steps)), steps, strict=True)], shape)


@dataclass(frozen=True, eq=False)
class Taps:
    """The reads of one array, in one scope, that come from one box. `views` has the view that each element walks."""

    box: Memlet
    views: dict[Memlet, Memlet]

    @property
    def domain(self) -> tuple[Index, ...]:
        """The extents of the nest."""
        return next(iter(self.views.values())).shape

    def offsets(self, box: Memlet) -> list[Offset]:
        """Return where the taps lie in a box, which may be larger than their own."""
        return [found for view in self.views.values() if (found := offset(view, box)) is not None]


def grouped(views: dict[Memlet, Memlet]) -> list[Taps]:
    """Return the elements, each given with its view, gathered into as few boxes as their distances allow."""
    groups: list[Taps] = []
    for element, view in views.items():
        for position, group in enumerate(groups):
            if box := hull(group.box, view):
                groups[position] = Taps(box, group.views | {element: view})
                break
        else:
            groups.append(Taps(view, {element: view}))
    return groups
