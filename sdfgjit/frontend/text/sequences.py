"""Text as a sequence: its length, indexing, comparison and searching.

An operand is a `Text`, a `Character` or a constant. One that is *spelled*, with an expression for each of its few
codes, is compared without a loop.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.frontend.core import arrays, texts
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.scalars import is_integer, to_index, truth
from sdfgjit.frontend.core.texts import WIDE, Character, Text
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.slicing import resolve_slice, wrapped
from sdfgjit.ir.expr import FALSE, Expr, all_of, any_of, at_most, cast, compare, constant, equal, index_value, negation
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum

_LONGEST_SPELLED = 16
_ORDERINGS = {
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
}


def lowers_text(*operations: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `lowers`, for both a text and a character."""
    return lambda lowering: lowers(Character, *operations)(lowers(Text, *operations)(lowering))


def kind_of_text(value: Value) -> type | None:
    """`str` or `bytes` for an operand, and None for any other value."""
    return v.class_of(value) if isinstance(value, (Text, Character)) or type(value) in (str, bytes) else None


def require_data(*values: Value) -> None:
    """Refuse to compare a text that may be an option, so that the dispatcher makes it a constant."""
    if any(isinstance(each, Text) and each.may_be_option for each in values) and any(map(v.is_known, values)):
        raise v.unsupported("comparing a short string with a constant")


def _as_text(b: Builder, value: Value) -> Text:
    return value if isinstance(value, Text) else texts.constant_text(b, value)


def codes(b: Builder, value: Value) -> ArrayValue:
    """The codes of an operand."""
    if isinstance(value, Character):
        return arrays.deferred(b, value.code.dtype, [ONE], arrays.everywhere(value.code))
    return _as_text(b, value).codes(b)


def length_of(b: Builder, value: Value) -> Index:
    """The number of items in an operand."""
    if isinstance(value, Text):
        return b.facts.canonical(value.codes(b).shape[0])
    return ONE if isinstance(value, Character) else as_index(len(value))  # type: ignore[arg-type]


def _spelled(value: Any) -> list[Expr] | None:
    """The codes of a character or a short constant, one by one; None for another operand."""
    if isinstance(value, Character):
        return [value.code]
    if isinstance(value, Text) or len(value) > _LONGEST_SPELLED:
        return None
    return [constant(code, texts.code_dtype(value)) for code in texts.codes_of(value)]


def first_codes(b: Builder, value: Value, count: int) -> list[Expr]:
    """The codes at the start of an operand, which is known to have so many."""
    if (spelled := _spelled(value)) is not None:
        return spelled[:count]
    read = codes(b, value).reader()
    return [b.load(read([as_index(k)]), "code") for k in range(count)]


def _compare_codes(relation: str, left: Expr, right: Expr) -> Expr:
    dtype = left.dtype if left.dtype == right.dtype else WIDE
    return compare(relation, cast(left, dtype), cast(right, dtype))


def are_equal(b: Builder, left: Value, right: Value) -> Expr:
    """The condition that two operands of one class are equal."""
    for text, other in ((left, right), (right, left)):
        if (spelled := _spelled(other)) is not None:

            def has_codes(text: Value = text, wanted: Sequence[Expr] = spelled) -> Value:
                own = first_codes(b, text, len(wanted))
                return v.number(bool, all_of(*map(partial(_compare_codes, "equal"), own, wanted)))

            return truth(b, when_long(b, text, len(spelled), has_codes, False))
    return truth(b, b.trace_call(_have_same_codes, codes(b, left), codes(b, right)))


def when_long(b: Builder, text: Value, length: int, then: Callable[[], Value], otherwise: Value) -> Value:
    """The value of `then()` if the operand has exactly this length, and else `otherwise`."""
    own = length_of(b, text)
    if not own.is_constant and b.facts.is_parametric(own.symbols):  # A guard would compile again for another text.
        own = b.load_index(index_value(own), "length", EXTENT_RANGE)
    return conditional(b, equal(own, length), then, lambda: otherwise)


@lowers_text(len)
def _len(b: Builder, text: Value) -> Value:
    return v.integer(length_of(b, text))


@lowers_text(bool)
def _bool(b: Builder, text: Value) -> Value:
    return v.number(bool, truth(b, text))


@lowers_text(str)
def _str(b: Builder, *operands: Value, **keywords: Value) -> Any:
    return operands[0] if len(operands) == 1 and not keywords and kind_of_text(operands[0]) is str else NotImplemented


def item_of(b: Builder, text: Text, key: Value) -> Any:
    """The value of `text[key]`, or `NotImplemented`."""
    length = length_of(b, text)
    if isinstance(key, slice) and all(each is None or is_integer(each) for each in v.members(key)):
        return text.piece(b, *_bounds(b, key, length))
    if not is_integer(key):
        return NotImplemented
    index, message = to_index(b, key), "string index out of range" if text.kind is str else "index out of range"
    b.check(compare("less", index, length), IndexError, message)
    if not b.facts.assume(at_most(0, index)):
        b.check(at_most(-length, index), IndexError, message)
        index = b.index(wrapped(index_value(index), length), "position", EXTENT_RANGE)
    return text.item(b, index)


def _bounds(b: Builder, key: slice, length: Index) -> tuple[Index, Index, Index]:
    """The start, step and length of a slice. Forward bounds are clamped without a guard on the text's length."""
    if key.step is None:
        start, stop = (end if x is None else to_index(b, x) for x, end in ((key.start, ZERO), (key.stop, length)))
        if all(b.facts.prove(at_most(0, each)) for each in (start, stop)):
            return start, ONE, maximum(minimum(stop, length) - start, 0)
    return resolve_slice(b, key, length)


def _equality(is_equal: bool, b: Builder, left: Value, right: Value) -> Any:
    if kind_of_text(left) is kind_of_text(right):
        require_data(left, right)
        same = are_equal(b, left, right)
    elif any(each is None or v.kind_of(each) in v.PYTHON_DTYPES for each in (left, right)):
        same = FALSE
    else:
        return NotImplemented
    return v.number(bool, same if is_equal else negation(same))


lowers_text(operator.eq)(partial(_equality, True))
lowers_text(operator.ne)(partial(_equality, False))


def _ordering(relation: str, b: Builder, left: Value, right: Value) -> Any:
    if kind_of_text(left) is not kind_of_text(right):
        return NotImplemented
    match _spelled(left), _spelled(right):
        case [first], [second]:
            return v.number(bool, _compare_codes(relation, first, second))
    return v.number(bool, compare(relation, v.expr_of(b.trace_call(_order, codes(b, left), codes(b, right))), 0))


for _function, _relation in _ORDERINGS.items():
    lowers_text(_function)(partial(_ordering, _relation))


def is_part(b: Builder, text: Any, part: Value) -> Any:
    """The value of `part in text`, for two operands of one class."""
    if isinstance(part, Character) and type(text) is str and len(set(text)) <= 4 * _LONGEST_SPELLED:
        wanted = [constant(ord(each), WIDE) for each in sorted(set(text))]
        return v.number(bool, any_of(*(_compare_codes("equal", part.code, each) for each in wanted)))
    require_data(text, part)
    return v.number(bool, compare("greater_equal", v.expr_of(_search(b, _find, "in", text, part)), 0))


def _search(b: Builder, function: Callable[..., Any], name: str, text: Value, part: Value) -> Value:
    """The result of a traced search in one operand for another."""
    if kind_of_text(text) is not kind_of_text(part):
        raise v.unsupported(f"`{name}` with {v.describe(part)}")
    spelled = _spelled(part)
    wanted = codes(b, part) if spelled is None else tuple(v.number(each.dtype.type, each) for each in spelled)
    return b.trace_call(function, codes(b, text), wanted)


def _searching(function: Callable[..., Any], name: str, b: Builder, text: Value, part: Value, /) -> Value:
    return _search(b, function, name, text, part)


@lowers(Text, "find")
def _find_from(b: Builder, text: Text, part: Value, start: Value = 0, /) -> Value:
    if not is_integer(start):
        raise v.unsupported(f"`find` from {v.describe(start)}")
    length = length_of(b, text)
    first = maximum(b.index(wrapped(index_value(to_index(b, start)), length), "start"), 0)
    found = _search(b, _find, "find", text.piece(b, first, ONE, maximum(length - first, 0)), part)
    if first is ZERO:
        return found
    is_found = all_of(compare("greater_equal", v.expr_of(found), 0), at_most(first, length))
    return conditional(b, is_found, lambda: v.integer(first + to_index(b, found)), lambda: -1)


@lowers(Text, "index")
def _index(b: Builder, text: Value, part: Value, /) -> Value:
    found = _search(b, _find, "index", text, part)
    message = "substring not found" if kind_of_text(text) is str else "subsection not found"
    b.check(compare("greater_equal", v.expr_of(found), 0), ValueError, message)
    return found


def _has_affix(is_prefix: bool, b: Builder, text: Text, affix: Value, /) -> Value:
    """The value of `startswith` or `endswith`."""
    affixes, length, found = affix if type(affix) is tuple else (affix,), length_of(b, text), []
    if any(kind_of_text(each) is not text.kind for each in affixes):
        raise v.unsupported(f"{v.describe(affix)} as a prefix or suffix")
    require_data(text, *affixes)
    for each in affixes:
        size = minimum(length_of(b, each), length)
        found.append(are_equal(b, text.piece(b, ZERO if is_prefix else length - size, ONE, size), each))
    return v.number(bool, any_of(*found))


# These are traced. `part` is an array of codes, or a tuple of a few.


def _have_same_codes(left: Any, right: Any) -> bool:
    return _order(left, right) == 0


def _order(left: Any, right: Any) -> int:
    """A number that is negative, zero or positive as the left text is less than, equal to or more than the right."""
    for k in range(min(len(left), len(right))):
        if left[k] != right[k]:
            return 1 if left[k] > right[k] else -1
    return len(left) - len(right)


def _is_at(text: Any, part: Any, start: int) -> Any:
    if isinstance(part, tuple):
        matches: Any = True
        for k, code in enumerate(part):
            matches = matches & (text[start + k] == code)
        return bool(matches)
    for k in range(len(part)):  # noqa: SIM110
        if text[start + k] != part[k]:
            return False
    return True


def _find(text: Any, part: Any) -> int:
    for start in range(len(text) - len(part) + 1):
        if _is_at(text, part, start):
            return start
    return -1


def _find_last(text: Any, part: Any) -> int:
    for start in range(len(text) - len(part), -1, -1):
        if _is_at(text, part, start):
            return start
    return -1


def _count(text: Any, part: Any) -> int:
    if isinstance(part, tuple) and len(part) == 1:
        return int(np.count_nonzero(text == part[0]))
    count = free = 0  # Occurrences do not overlap, so none starts before `free`.
    for start in range(len(text) - len(part) + 1):
        if start >= free and _is_at(text, part, start):
            count, free = count + 1, start + len(part)
    return count


lowers(Text, "startswith")(partial(_has_affix, True))
lowers(Text, "endswith")(partial(_has_affix, False))
lowers(Text, "rfind")(partial(_searching, _find_last, "rfind"))
lowers(Text, "count")(partial(_searching, _count, "count"))
# In a constant, as in `"ACGT".index(letter)`.
lowers_text(str.index)(_index)
lowers_text(str.find)(partial(_searching, _find, "find"))
lowers_text(str.count)(partial(_searching, _count, "count"))
