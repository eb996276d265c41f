"""Gives each view that the user's code makes an identity, since `a[:]` is another object than `a`."""

from collections.abc import Sequence

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.expr import INT64, constant
from sdfgjit.ir.index import ZERO


def mark_views(b: Builder, result: Value, operands: Sequence[Value], rebinds: bool) -> None:
    """Mark the views of operands in an operation's result. If it `rebinds`, a view may have its own container."""
    arrays = [each for each in operands if isinstance(each, ArrayValue) and each.memlet]
    containers = {array.container for array in arrays}
    for part in v.within(result) if arrays else ():
        if not isinstance(part, ArrayValue) or not part.memlet or any(part is array for array in arrays):
            continue
        name = part.container
        if name in containers or (rebinds and not containers.isdisjoint(b.aliases.partners[name])):
            may_be_whole = any(_may_cover_base(b, part, array) for array in arrays)
            part.identity = v.ViewIdentity(constant(b.timestamp(), INT64), may_be_whole, b.region)


def _may_cover_base(b: Builder, view: ArrayValue, operand: ArrayValue) -> bool:
    """Whether the view may have the very shape of the operand's container."""
    shape = operand.stored[1].shape
    if view.ndim != len(shape):
        return False
    gaps = (b.facts.canonical(own - whole) for own, whole in zip(view.shape, shape, strict=True))
    return all(gap is ZERO or not gap.is_constant for gap in gaps)
