"""Random views and expressions of a wanted shape. Indices stay in range, and no operation leaves the integers."""

import itertools
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple


class Axis(NamedTuple):
    """The extent `size - trim`, or the one that all of `slices` have on an axis of `size`."""

    size: str
    trim: int = 0
    slices: tuple[str, ...] = ()


class Counter(NamedTuple):
    """A loop variable that stays within `range(margin, size - margin)`."""

    name: str
    size: str
    margin: int


N, M, DEPTH = Axis("n"), Axis("m"), Axis("depth")


@dataclass(frozen=True)
class Scope:
    random: Random
    arrays: dict[str, tuple[Axis, ...]]
    shifting: float  # How often an index is not the plain loop variable.
    counters: tuple[Counter, ...] = ()
    scalars: list[str] = field(default_factory=list)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def inside(self, *counters):
        return replace(self, arrays=dict(self.arrays), scalars=list(self.scalars), counters=self.counters + counters)

    def without(self, name):
        return replace(self, arrays={other: axes for other, axes in self.arrays.items() if other != name})

    def holders(self, shape):
        """The arrays that have a view of this shape."""
        return [name for name, axes in self.arrays.items() if _placements(shape, axes)]

    def holder(self, shape):
        """One of them, by preference one that the loop variables sweep, and a recent one."""
        names, sizes = self.holders(shape), sorted(each.size for each in (*shape, *self.counters))
        swept = [sorted(axis.size for axis in self.arrays[name]) == sizes for name in names]
        weights = [
            (8 if fits else 1) * (3 if name[-1].isdigit() else 1) for name, fits in zip(names, swept, strict=True)
        ]
        return self.random.choices(names, weights)[0]

    def view(self, shape, name=None):
        name = name or self.holder(shape)
        axes = self.arrays[name]
        placements = _placements(shape, axes)
        placement = self.pick(*placements) if self.chance(0.25) else placements[0]
        counters = list(self.counters)
        if self.chance(0.3):
            self.random.shuffle(counters)
        parts = [
            self._slice(shape[placement.index(k)], axis) if k in placement else self._index(axis, counters)
            for k, axis in enumerate(axes)
        ]
        text = name if set(parts) == {":"} else f"{name}[{', '.join(parts)}]"
        return text if list(placement) == sorted(placement) else f"{text}.T"

    def expression(self, shape, depth=2):
        """A fresh value of exactly this shape."""
        left = self.expression(shape, depth - 1) if depth > 1 and self.chance(0.6) else self.view(shape)
        right = self.expression(shape, depth - 1) if depth > 1 and self.chance(0.3) else self._operand(shape)
        if self.chance(0.75):
            return f"({left} {self.pick(*'+++--*')} {right})"
        test = self.condition(shape)
        return self.pick(
            f"({left} + {right}) % 7",
            f"abs({left} - {right})",
            f"np.maximum({left}, {right})",
            f"np.where({test}, {left}, {right})" if shape else f"({left} if {test} else {right})",
        ).join("()")

    def condition(self, shape):
        return f"{self.view(shape)} {self.pick('<', '>', '>=', '!=')} {self.pick('0', '1', self.view(shape))}"

    def assignment(self, shape, name=None):
        name = name or self.holder(shape)
        others = self.without(name)
        source = others if self.chance(0.5) and others.holders(shape) else self
        # NumPy's own copy between overlapping vectors of unequal strides depends on the order of its loop.
        value = source.view(shape) if len(shape) != 1 and self.chance(0.15) else source.expression(shape)
        return f"{self.target(shape, name)} {self.pick('=', '=', '=', '+=', '+=', '-=')} {value}"

    def target(self, shape, name=None):
        view = self.view(shape, name)
        return view if view.endswith("]") else f"{view}[:]"

    def _operand(self, shape):
        if self.chance(0.25):
            return self.pick("2", "3", *self.scalars * 3, *(counter.name for counter in self.counters))
        if len(shape) == 2 and self.chance(0.2):
            return self.pick(self.view(shape[1:]), f"{self.view(shape[:1])}[:, None]")
        return self.view(shape if self.chance(0.93) else ())

    def _slice(self, wanted, axis):
        if wanted.slices:
            return self.pick(*wanted.slices)
        slack = wanted.trim - axis.trim
        start = self.random.randint(0, slack) if self.chance(2 * self.shifting) else slack // 2
        rest = slack - start
        if self.chance(self.shifting / 8):
            return f"{-rest - 1 if rest else ''}:{start - 1 if start else ''}:-1"
        stop = self.pick(f"-{rest}", f"{axis.size} - {rest + axis.trim}") if rest else ""
        return f"{start or ''}:{stop}"

    def _index(self, axis, counters):
        usable = [each for each in counters if each.size == axis.size and 2 * each.margin >= axis.trim]
        if not usable or self.chance(self.shifting / 10):
            return self.pick("0", "0", "-1", "1")
        counters.remove(counter := usable[0])
        if not axis.trim and self.chance(self.shifting / 5):
            wrapping = f"{counter.name} - 1"
            return self.pick(f"{axis.size} - 1 - {counter.name}", f"{counter.name} // 2", wrapping)
        highest = counter.margin - axis.trim
        offset = self.random.randint(-counter.margin, highest) if self.chance(self.shifting) else min(0, highest)
        return f"{counter.name} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else counter.name


def _placements(shape, axes):
    def fits(wanted, axis):
        return wanted.size == axis.size and wanted.trim >= axis.trim

    orders = itertools.permutations(range(len(axes)), len(shape))
    return [order for order in orders if all(fits(wanted, axes[k]) for wanted, k in zip(shape, order, strict=True))]
