"""Scalar expansion: a container that iterations take turns at gets an element for each of them."""

from collections.abc import Sequence

from sdfgjit.ir.bodies import redirect
from sdfgjit.ir.data import Array, Data, axis_order
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body


def expand(
    body: Body, container: str, data: Data, name: str, position: Sequence[Index], shape: Sequence[Index]
) -> tuple[Alloc, Body]:
    """The allocation of the array `name`, and the body that uses its part at `position` in place of the container.

    The container may also be an array. The new axes, whose extents are `shape`, come last and are the fastest.

        t = a[i]        ->    alloc name: float64[n]
        b[i] = t * t          name[i] = a[i]
                              b[i] = name[i] * name[i]
    """
    rank, line = len(data.shape), body[0].line if body else None
    order = [*axis_order(data), *range(rank, rank + len(shape))]
    allocation = Alloc(name, Array.dense(data.dtype, [*data.shape, *shape], order), line=line)
    return allocation, redirect(body, container, lambda old: Memlet(name, (*old.subset, *position), old.shape))
