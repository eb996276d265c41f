"""Operators and functions on a packed field. They get a deferred copy, so only those that give no view are here."""

from functools import partial
from typing import Any

import numpy as np

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.encoded import holds_encoded
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.record_arrays import Records
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import conversion, ufuncs
from sdfgjit.frontend.python import operators
from sdfgjit.frontend.records import fields
from sdfgjit.ir.operations import UFUNCS

# Each of these methods means the function of its name.
_METHODS = "all any argmax argmin argsort clip cumprod cumsum dot max mean min nonzero prod round std sum var"
# By NumPy's other functions: how many arguments they only read, at the start of their parameters.
_FUNCTIONS = {
    **dict.fromkeys("array copy count_nonzero diff median nanmax nanmean nanmin nansum sort".split(), 1),
    **dict.fromkeys("bincount dot searchsorted".split(), 2),
    **dict.fromkeys("interp where".split(), 3),
}


def _unpacked(b: Builder, value: Value) -> Value:
    return value.as_array(b, None) if isinstance(value, Records) and value.is_field else value


def _operate(op: operators.Operator, b: Builder, *operands: Value) -> Any:
    unpacked = tuple(_unpacked(b, each) for each in operands)
    is_plain = not holds_encoded(unpacked) and not v.holds_opaque(unpacked)
    return operators.operate(b, op, *unpacked) if is_plain else NotImplemented


def _update(op: operators.Operator, b: Builder, target: Value, value: Value) -> Any:
    if not (isinstance(target, Records) and target.is_field) or v.holds_opaque(value):
        return NotImplemented
    arrays.check_writeable(b, target.words)
    copy = arrays.stored(b, target.as_array(b, None))
    fields.store(b, target, operators.operate_in_place(b, op, copy, _unpacked(b, value)))
    return target


def _apply(ufunc: np.ufunc, b: Builder, *operands: Value, **keywords: Value) -> Any:
    unpacked = [_unpacked(b, each) for each in operands]
    is_plain = all(isinstance(each, ArrayValue) or v.is_number(each) for each in unpacked)
    return (
        ufuncs.apply(b, ufunc, *unpacked)
        if is_plain and len(operands) == ufunc.nin and not keywords
        else NotImplemented
    )


def _call(function: Any, count: int, b: Builder, /, *operands: Value, **keywords: Value) -> Any:
    """The value of a function whose first `count` arguments may be packed fields."""
    unpacked = (*(_unpacked(b, each) for each in operands[:count]), *operands[count:])
    given = unpacked, *keywords.values()
    if holds_encoded(given) or v.holds_opaque(given) or "copy" in keywords:
        return NotImplemented
    return b.trace_call(_called, function, unpacked, b.new_dict(keywords.items()))


def _called(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)


def _method(name: str, b: Builder, /, *operands: Value, **keywords: Value) -> Value:
    if (result := _call(getattr(np, name), 1, b, *operands, **keywords)) is NotImplemented:
        raise v.unsupported(f"`{name}` of {v.describe(operands[0])}")
    return result


@lowers(Records, "astype")
def _astype(b: Builder, records: Records, /, dtype: Value) -> Value:
    copy = records.as_array(b, None)
    return arrays.converted(b, copy, conversion.dtype_or(b, dtype, np.dtype(float)))


for _op in (*operators.OPERATORS.values(), operators.ABSOLUTE):
    lowers(Records, _op.python)(partial(_operate, _op))
    if _op.in_place:
        lowers(Records, _op.in_place)(partial(_update, _op))
for _name in UFUNCS:
    lowers(Records, getattr(np, _name))(partial(_apply, getattr(np, _name)))
for _name in _METHODS.split():
    lowers(Records, _name)(partial(_method, _name))
for _name, _count in (dict.fromkeys(_METHODS.split(), 1) | _FUNCTIONS).items():
    lowers(Records, getattr(np, _name))(partial(_call, getattr(np, _name), _count))
