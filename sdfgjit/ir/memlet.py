"""Memlets: which elements of which container move."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from sdfgjit.ir.index import ONE, ZERO, Index, product, symbol, symbols_of
from sdfgjit.ir.interning import Interned, derived


def axis_name(position: int) -> str:
    """The name of the placeholder for one axis of a memlet's shape."""
    return f"_{position}"


def axes(count: int) -> tuple[Index, ...]:
    """The placeholders in which a memlet's subset is written, one per axis of its shape."""
    return tuple(symbol(axis_name(position)) for position in range(count))


@dataclass(frozen=True, eq=False, repr=False)
class Memlet(metaclass=Interned):
    """The elements `container[subset]`, as the axis placeholders range over `shape`.

    With an empty shape it is one element. `A[i, 1:N]` has the subset (i, _0 + 1) and the shape (N - 1,).
    """

    container: str
    subset: tuple[Index, ...]
    shape: tuple[Index, ...]

    @staticmethod
    def element(container: str, subset: Sequence[Index] = ()) -> Memlet:
        """The memlet of one element, or of a scalar."""
        return Memlet(container, tuple(subset), ())

    @staticmethod
    def whole(container: str, shape: Sequence[Index]) -> Memlet:
        """The memlet of all the elements of a container of this shape."""
        return Memlet(container, axes(len(shape)), tuple(shape))

    @staticmethod
    def box(container: str, spans: Sequence[tuple[Index, Index]]) -> Memlet:
        """The elements from a start up to a stop on each axis."""
        subset = (start + axis for (start, _), axis in zip(spans, axes(len(spans)), strict=True))
        return Memlet(container, tuple(subset), tuple(stop - start for start, stop in spans))

    @property
    def volume(self) -> Index:
        """The number of elements."""
        return product(self.shape)

    @derived
    def symbols(self) -> frozenset[str]:
        """The symbols that the memlet depends on, other than its placeholders."""
        if not self.shape:
            return symbols_of(self.subset)
        return symbols_of(self.subset + self.shape) - {axis_name(k) for k in range(len(self.shape))}

    def view(self, position: Sequence[Index], shape: Sequence[Index]) -> Memlet:
        """The memlet of `shape` whose element at the placeholders is this one's at `position`."""
        return Memlet(self.container, _subset_at(self.subset, tuple(position)), tuple(shape))

    def at(self, position: Sequence[Index]) -> Memlet:
        """The one element at a position within the memlet's shape."""
        return self.view(position, ())

    def first(self) -> Memlet:
        """The element at position zero."""
        return self.at([ZERO] * len(self.shape))

    @property
    def spans(self) -> list[tuple[Index, Index]]:
        """The start and the stop on each axis, of a memlet that is a box with as many axes as its container."""
        return [(start, start + extent) for start, extent in zip(self.first().subset, self.shape, strict=True)]

    def moved(self, container: str, origin: Sequence[Index]) -> Memlet:
        """The same elements in another container, whose first element stands for this one's at `origin`."""
        return Memlet(container, tuple(map(operator.sub, self.subset, origin)), self.shape)

    def permuted(self, order: Sequence[int]) -> Memlet:
        """The memlet whose axis `k` is this one's axis `order[k]`."""
        placeholders = axes(len(order))
        return self.view([placeholders[order.index(k)] for k in range(len(order))], [self.shape[k] for k in order])

    @property
    def transposed(self) -> Memlet:
        return self.permuted((1, 0))

    def address(self, strides: Sequence[Index]) -> Index:
        """The distance in elements from the container's first, given the container's strides."""
        return sum((index * stride for index, stride in zip(self.subset, strides, strict=True)), ZERO)

    def strides(self, container_strides: Sequence[Index]) -> tuple[Index, ...]:
        """The distance in elements between neighbours on each axis. Raises ValueError if that varies."""
        address = self.address(container_strides)
        slopes = [address.coefficient(axis_name(k)) for k in range(len(self.shape))]
        if None in slopes:
            raise ValueError(f"{self} is not evenly strided")
        return tuple(slope for slope in slopes if slope is not None)

    def substitute(self, values: Mapping[str, Index]) -> Memlet:
        if values.keys().isdisjoint(self.symbols):
            return self
        subset = tuple([index.substitute(values) for index in self.subset])
        return Memlet(self.container, subset, self.shape and tuple([index.substitute(values) for index in self.shape]))

    def __repr__(self) -> str:
        placeholders = {axis_name(k): extent for k, extent in enumerate(self.shape)}
        parts, used = [], []
        for index in self.subset:
            names = sorted(index.symbols.intersection(placeholders))
            if len(names) == 1 and (step := index.coefficient(names[0])) is not None:
                start = index.substitute({names[0]: ZERO})
                parts.append(f"{start}:{start + step * placeholders[names[0]]}" + ("" if step is ONE else f":{step}"))
                used += names
            else:
                parts.append(str(index))
        text = f"{self.container}[{', '.join(parts)}]" if parts else self.container
        return text if used == list(placeholders) else f"{text} as {list(self.shape)}{''.join(used)}"


@lru_cache(maxsize=4096)
def _subset_at(subset: tuple[Index, ...], position: tuple[Index, ...]) -> tuple[Index, ...]:
    """The subset with a position in the place of the placeholders. Most accesses have one of a few forms."""
    values = {axis_name(k): index for k, index in enumerate(position)}
    return tuple([index.substitute(values) for index in subset])
