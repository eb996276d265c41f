"""The traced value of a Python integer that may not fit int64, and its conversions from and to words."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import dtype_range
from sdfgjit.frontend.core.retracing import RetraceHint, avoidable
from sdfgjit.frontend.core.values import Number, Value
from sdfgjit.frontend.introspection.classes import fits_64_bits
from sdfgjit.frontend.wide import words as w
from sdfgjit.frontend.wide.words import INT64_RANGE, UINT64, UINT64_RANGE, Words
from sdfgjit.ir.expr import INT64, Constant, Expr, Operation, at_most, cast, index_of
from sdfgjit.ir.index import Interval

# No integer gets more words than these bounds take.
WIDEST = (-(2**319), 2**319 - 1)
# What a variable is carried round a loop in: the first of these that holds it.
_CARRIED_BOUNDS = (UINT64_RANGE, (-(2**64), 2**64 - 1), (0, 2**128 - 1), WIDEST)


class WideInteger(Number):
    """A Python integer that may not fit int64. Asking for its `expr` is unsupported, and so leads to a callback.

    `narrowing` is the retrace hint that makes it an int64 with a check, unless the program plainly means it to be wide.
    """

    words: Words
    narrowing: RetraceHint | None

    def __init__(self, words: Words, origins: tuple[object, ...] = (), narrowing: RetraceHint | None = None) -> None:
        vars(self).update(kind=int, wide=None, words=words, origins=origins, narrowing=narrowing)

    @property
    def expr(self) -> Expr:
        error = UnsupportedError("an integer that may need more than 64 bits here", "convert it with np.uint64")
        raise avoidable(error, self.narrowing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WideInteger) and self.words == other.words

    def __hash__(self) -> int:
        return hash(self.words)

    def __repr__(self) -> str:
        return f"WideInteger({self.words})"

    @property
    def names(self) -> frozenset[str]:
        return v.names_in(*self.words.parts)

    def construction(self) -> v.Construction:
        parts = (Number(np.uint64, part) for part in self.words.parts)
        return v.Construction(_joined, (self.words.bounds[0] < 0, *parts))


def _joined(is_signed: bool, *parts: np.uint64) -> int:
    """At run time: the integer that has these words, lowest first."""
    return int.from_bytes(b"".join(int(part).to_bytes(8, "little") for part in parts), "little", signed=is_signed)


class Origin(NamedTuple):
    """The operations of one kind on one line, which retrace hints about integers go by."""

    line: SourceLine | None
    name: str


def is_wide(value: Value) -> bool:
    """Whether the value is a Python integer, known or not, that may not fit int64."""
    return isinstance(value, WideInteger) or (type(value) is int and not fits_64_bits(value))


def range_of(b: Builder, expr: Expr) -> Interval:
    """Bounds on an int64."""
    if (index := index_of(expr)) is not None:
        low, high = b.facts.interval(index)
        return max(low, INT64_RANGE[0]), min(high, INT64_RANGE[1])
    if isinstance(expr, Operation) and expr.name == "cast" and expr.operands[0].dtype.kind in "biu":
        return dtype_range(expr.operands[0].dtype)
    return INT64_RANGE


def proven_bounds(b: Builder, value: Value) -> Interval:
    """Bounds on a Python integer that need no new guard."""
    if isinstance(value, WideInteger):
        return value.words.bounds
    known = v.plain(value)
    return range_of(b, v.expr_of(value, INT64)) if isinstance(known, Number) else (int(known), int(known))


def bounds_of(b: Builder, value: Value) -> Interval:
    """Bounds on a Python integer. A seed or a modulus that the arguments determine is guarded to keep its sign."""
    low, high = proven_bounds(b, value)
    if low < 0 <= high and type(value) is Number and b.is_fixed(value.expr):
        if b.facts.assume(at_most(0, b.index(value.expr))):
            return 0, high
    return low, high


def words_of(value: Value, bounds: Interval = INT64_RANGE) -> Words:
    """The words of a Python integer. `bounds` are those of an int64 that is known only at run time."""
    if isinstance(value, WideInteger):
        return value.words
    known = v.plain(value)
    if not isinstance(known, Number):
        return Words.of(int(known))
    return Words((cast(v.expr_of(value, INT64), UINT64),), bounds)


def from_words(
    b: Builder, words: Words, origins: tuple[object, ...] = (), narrowing: RetraceHint | None = None
) -> Value:
    """The traced value for some words: a constant or an int64 where the bounds allow, else a wide integer."""
    if words.known is not None:
        return words.known
    constants = [part.value for part in words.parts if isinstance(part, Constant)]
    if len(constants) == len(words.parts):
        return _joined(words.bounds[0] < 0, *constants)
    if not w.is_within(words.bounds, INT64_RANGE):
        return WideInteger(words.map(b.materialize), origins, narrowing)
    expr = w.signed(words.at(0))
    is_bounded = words.bounds != INT64_RANGE
    return with_origins(v.integer(b.index(expr, bounds=words.bounds)) if is_bounded else v.number(int, expr), origins)


def origins_of(values: Iterable[Value]) -> tuple[object, ...]:
    """The checked operations that any of the values comes from."""
    return tuple(dict.fromkeys(site for value in values if isinstance(value, Number) for site in value.origins))


def with_origins(value: Value, origins: tuple[object, ...]) -> Value:
    """The value, which remembers these origins if it is an int64 that is known only at run time."""
    return replace(value, origins=origins) if origins and type(value) is Number and value.kind is int else value


def narrowing_of(values: Iterable[Value]) -> RetraceHint | None:
    """A retrace hint that narrows one of the wide integers among the values, if each of them has one."""
    retrace_hints = [x.narrowing if isinstance(x, WideInteger) else None for x in values if is_wide(x)]
    return retrace_hints[-1] if retrace_hints and all(retrace_hints) else None


def carried_bounds(bounds: Interval) -> Interval:
    """Looser bounds, of which there are so few that tracing a loop again soon stops changing them."""
    return next(each for each in _CARRIED_BOUNDS if w.is_within(bounds, each))
