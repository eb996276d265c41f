"""The order of an array's axes in memory. An axis has a *rank*, which is larger the slower it varies, or 0 for none."""

from collections.abc import Sequence

from sdfgjit.ir.index import ONE, Index


def ranks_of(order: Sequence[int], shape: Sequence[Index]) -> tuple[int, ...]:
    """The ranks of a dense array whose axes are in this order, slowest first."""
    return tuple(0 if extent is ONE else len(order) - order.index(axis) for axis, extent in enumerate(shape))


def common_order(operands: Sequence[Sequence[int]], ndim: int) -> tuple[int, ...]:
    """The axis order, slowest first, that NumPy gives a result: the operands' if they agree, else C's."""
    order: list[int] = []
    for axis in reversed(range(ndim)):
        place = 0
        for position, other in enumerate(order):
            faster = [ranks[axis] < ranks[other] for ranks in operands if ranks[axis] and ranks[other]]
            if faster and not all(faster):
                break
            if faster:
                place = position + 1
        order.insert(place, axis)
    return tuple(order)
