"""The forms of a shortcut's operands and of its result."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.callbacks.boxing import Boxer
from sdfgjit.frontend.callbacks.inplace.sites import Site
from sdfgjit.frontend.core import types
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.expr import INT64
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.shortcuts import Form, Shape

_MOST_MEMBERS = 16
_BOOLS = {bool: (True, False), np.bool_: (np.True_, np.False_)}
# The classes whose instances have their number right after the header, as compiled code holds it.
_NUMBERS = {float, complex, *(np.dtype(code).type for code in "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split())}


class NoForm(Exception):
    """Raised for a value that only Python can make or take apart."""


class Forms:
    """Makes the forms for one site. The boxer has already written the same operands for the callback's function."""

    def __init__(self, inputs: Inputs, boxer: Boxer, site: Site) -> None:
        self._inputs, self._boxer, self._site = inputs, boxer, site
        # The values that must be one object each, and so cannot be made twice.
        self._made: set[int] = set()

    def index(self, value: Value) -> Form:
        """The form of an integer that is a position."""
        return Form(Shape.INTEGER, (self._boxer.position(v.expr_of(value, INT64)),))

    def operand(self, value: Value) -> Form:
        value, position = v.plain(value), self._boxer.position
        if isinstance(value, v.Foreign) or v.is_from_outside(value):
            value = self._inputs.captured(value.path, value.source)
        match value:
            case v.Opaque():
                return Form(Shape.OBJECT, (position(Memlet.element(value.container)),))
            case v.Number() if type(value) is v.Number:
                form = self._number(value.kind, position(v.expr_of(value)))
                return replace(form, words=()) if value.kind in (int, float) else form
            case v.ArrayValue():
                return self._array(value)
            case v.Choice():
                conditions = tuple(position(condition) for condition, _ in value.alternatives[:-1])
                return Form(Shape.CHOICE, conditions, parts=tuple(map(self.operand, value.parts)))
        if not isinstance(value, v.Traced) and not any(isinstance(part, (v.Traced, list)) for part in v.within(value)):
            return Form(Shape.CONSTANT, words=(self._site.word_for(value),))
        shape = {tuple: Shape.TUPLE, slice: Shape.SLICE, list: Shape.LIST, v.TracedList: Shape.LIST}.get(type(value))
        if shape is None or len(v.members(value)) > _MOST_MEMBERS:
            raise NoForm
        if shape is Shape.LIST:
            self._make_once(value)
        return Form(shape, parts=tuple(map(self.operand, v.members(value))))

    def _array(self, array: v.ArrayValue) -> Form:
        is_plain_view = not (array.identity and (array.identity.is_named or array.identity.may_be_whole))
        if array.memlet is None or array.part or not (array.writeable and is_plain_view):
            raise NoForm
        self._make_once(array)
        self._site.passes_arrays = True
        return Form(Shape.ARRAY, (self._boxer.position(array.memlet),))

    def _make_once(self, value: Value) -> None:
        if id(value) in self._made:
            raise NoForm
        self._made.add(id(value))

    def _number(self, kind: type, place: int) -> Form:
        if kind in _BOOLS:
            return Form(Shape.BOOL, (place,), tuple(map(self._site.word_for, _BOOLS[kind])))
        if kind is not int and kind not in _NUMBERS:
            raise NoForm
        shape = Shape.INTEGER if kind is int else Shape.NUMBER
        return Form(shape, (place,), (self._site.word_for(kind),), dtype=v.dtype_of(kind(0)))

    def result(self, expected: types.Type, places: Iterator[int], is_owned: bool) -> Form:
        """The form of a result, whose outputs go to these places. Only one that `is_owned` can be fresh."""
        if len(expected.kinds) == 1:
            return self._kind(expected.kinds[0], places, is_owned)
        tag = next(places)
        return Form(Shape.CHOICE, (tag,), parts=tuple(self._kind(kind, places, is_owned) for kind in expected.kinds))

    def _kind(self, kind: types.Kind, places: Iterator[int], is_owned: bool) -> Form:
        word_for = self._site.word_for
        match kind:
            case types.ConstantKind():
                return Form(Shape.CONSTANT, words=(word_for(kind.value),))
            case types.NumberKind():
                return self._number(kind.kind, next(places))
            case types.TupleKind():
                parts = tuple(self.result(member, places, False) for member in kind.members)
                return Form(Shape.TUPLE, words=(word_for(kind.kind),), parts=parts)
            case types.ArrayKind() if kind.is_dense and (is_owned or not kind.is_fresh):
                if list(kind.order) == sorted(kind.order):
                    self._site.passes_arrays = True
                    own = tuple(next(places) for _ in range(1 + len(kind.order)))
                    traits = kind.dtype, kind.writeable, kind.is_fresh, tuple(sorted(kind.ones))
                    return Form(Shape.ARRAY, own, (word_for(kind.dtype),), (), *traits)
            case types.ObjectKind(kind=None):
                return Form(Shape.OBJECT, (next(places),))
            case types.ObjectKind(kind=type() as exact):
                if not (exact.__dictoffset__ and types.method_names(exact)):
                    return Form(Shape.OBJECT, (next(places),), (word_for(exact),))
                if layout.shared_keys(exact):
                    self._site.result_classes.append(exact)
                    return Form(Shape.INSTANCE, (next(places),), (word_for(exact),))
        raise NoForm
