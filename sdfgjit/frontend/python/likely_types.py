"""Guesses the types with which traced values come back from Python. A wrong guess only costs a continuation."""

from functools import reduce

from sdfgjit.frontend.core import types
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.types import Type
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.data import dense_strides
from sdfgjit.ir.index import as_index

_MOST_SAMPLES = 8


def likely_type_of(value: Value) -> Type:
    """The type of the real value that a traced one stands for."""
    if is_wide(value):
        return types.only(types.WideKind())
    match value:
        case v.Choice():
            return reduce(Type.join, map(likely_type_of, value.parts))
        case v.Number():
            return types.only(types.NumberKind(value.kind))
        case v.ArrayValue():
            return types.only(types.ArrayKind(value.dtype, value.order, value.writeable, _is_dense(value)))
        case v.Opaque():
            return types.only(types.ObjectKind(value.kind, value.hints))
        case v.Foreign():
            return types.type_of(value.value)
        case tuple():
            return types.only(types.TupleKind(type(value), tuple(map(likely_type_of, value))))
        case list():
            return types.only(types.ObjectKind(list, {types.ITEM: likely_type_of(value[0])} if value else {}))
        case dict():
            hints: dict[object, Type] = {k if type(k) is str else types.ITEM: likely_type_of(value[k]) for k in value}
            return types.only(types.ObjectKind(dict, hints))
        case v.Traced():
            return types.ANYTHING
    return types.type_of(value)


def likely_item_type(b: Builder, items: v.Items) -> Type | None:
    """The type that covers the first few items, or None if those cannot be looked at."""
    count = min(items.length.offset, _MOST_SAMPLES) if items.length.is_constant else 1
    if items.runs_code or count < 1:
        return None
    with b.into():  # What reading them emits is thrown away.
        samples = [items.item(as_index(position)) for position in range(count)]
    return reduce(Type.join, map(likely_type_of, samples))


def _is_dense(array: v.ArrayValue) -> bool:
    """Whether the array is known to have no gaps."""
    return array.memlet is None or array.strides == dense_strides(array.shape, array.order)
