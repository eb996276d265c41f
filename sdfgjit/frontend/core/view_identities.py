"""Gives each view that the user's code makes an identity, since `a[:]` is another object than `a`."""

from collections.abc import Sequence

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import INT64, Expr, Read, constant, operation
from sdfgjit.ir.index import ZERO

_MOST_PLACES = 1 << 24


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
            is_repeated = bool(b.open_loops or b.recursions)
            part.identity = v.ViewIdentity(_number(b), may_be_whole, b.region, is_ambiguous=is_repeated)


def require_own_number(b: Builder) -> None:
    """Trace again if need be, so that no two views have the same number."""
    b.require_hint(Treatment.NUMBERED_VIEWS, bool(b.recursions))


def _number(b: Builder) -> Expr:
    """The number of a view that is made here. Counting the trips keeps a loop in order, unless the count is unused."""
    place = constant(b.timestamp(), INT64)
    if b.recursions and b.has_hint(Treatment.NUMBERED_VIEWS, True):
        raise v.unsupported("a view that a recursive function hands to Python")
    if b.recursions or b.open_nests or not (b.open_loops and b.has_hint(Treatment.NUMBERED_VIEWS, False)):
        return place
    with b.into(b.entry):
        latest = b.variable(place, "views")
    b.emit(nodes.Tasklet(latest, operation("add", INT64, Read(INT64, latest), constant(_MOST_PLACES, INT64))))
    return b.load(Read(INT64, latest), "view")


def _may_cover_base(b: Builder, view: ArrayValue, operand: ArrayValue) -> bool:
    """Whether the view may have the very shape of the operand's container."""
    shape = operand.stored[1].shape
    if view.ndim != len(shape):
        return False
    gaps = (b.facts.canonical(own - whole) for own, whole in zip(view.shape, shape, strict=True))
    return all(gap is ZERO or not gap.is_constant for gap in gaps)
