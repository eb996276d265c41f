"""What the tracer computes with.

A value that is known while tracing (a constant, string, tuple, slice, module or dtype) stands for itself. Any other is
an instance of `Traced`. Tuples and slices may hold traced members.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.axis_orders import common_order
from sdfgjit.frontend.core.retracing import RetraceHint
from sdfgjit.frontend.introspection.classes import fits_64_bits, is_twin, needs_unsigned
from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import (
    BOOL,
    COMPLEX128,
    FALSE,
    FLOAT64,
    INT64,
    TRUE,
    Constant,
    Expr,
    Read,
    all_of,
    cast,
    constant,
    index_value,
    negation,
    operation,
)
from sdfgjit.ir.index import ONE, Index, product
from sdfgjit.ir.memlet import Memlet, axis_name

Position = Sequence[Index]
# An array as a formula: the expression for its element at a position.
Element = Callable[[Position], Expr]
# Reads an input again, given the arguments of a later call.
Source = Callable[[tuple[Any, ...]], Any]

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
DTYPES: dict[DType, DType] = {
    np.dtype(code): np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()
}
# The value of a variable that has none.
UNBOUND = type("Unbound", (), {"__repr__": lambda self: "<unbound>"})()
MOVE_IT_OUT = "move this out of the compiled function, and pass its result in"


class Traced:
    """The base of the values that stand for something else, which exists only at run time.

    A new kind of value overrides what applies to it. With the defaults it can be held in a variable, passes a join
    only if it is the same on every path, and cannot be handed to Python.
    """

    # For a value with an identity: when it was made, and the hint that would make it a real Python object.
    created_at: int = 0
    retrace_hint: RetraceHint | None = None

    @property
    def python_class(self) -> type | None:
        """The class of the Python value that this stands for, or None if that is not known."""
        return None

    @property
    def description(self) -> str:
        """How an error message refers to the value."""
        return f"a value of type {kind_of(self).__name__}"

    @property
    def names(self) -> frozenset[str]:
        """The symbols and containers that have to be in scope where the value is used, besides those of its parts."""
        return frozenset()

    @property
    def parts(self) -> Sequence[Value]:
        """The other values that have to be in scope where this one is used."""
        return members(self)

    def construction(self) -> Construction | None:
        """The call by which Python makes the real value, if there is one."""
        return None


# A traced value, or any object that stands for itself. Because of the union, code has to narrow one before using it.
Value = Traced | Any


def names_in(*exprs: Expr | None) -> frozenset[str]:
    """The symbols and containers that the expressions use."""
    given = [expr for expr in exprs if expr]
    containers = frozenset(memlet.container for expr in given for memlet in expr.reads)
    return containers.union(*(expr.symbols for expr in given))


@dataclass(frozen=True)
class Number(Traced):
    """A scalar of the Python or NumPy type `kind`. Its expression reads only what never changes.

    `wide`, if given, holds the same value in another dtype, which spares a `Choice` its branch.
    `origins` are the checked operations that a Python integer comes from; see `python/widening.py`.
    """

    kind: type
    expr: Expr
    wide: Expr | None = None
    origins: tuple[object, ...] = field(default=(), compare=False)

    @property
    def python_class(self) -> type:
        return self.kind

    @property
    def names(self) -> frozenset[str]:
        return names_in(self.expr, self.wide)


@dataclass(frozen=True)
class Choice(Traced):
    """A value whose type depends on the path taken: the first alternative whose condition holds."""

    alternatives: tuple[tuple[Expr, Value], ...]

    @property
    def names(self) -> frozenset[str]:
        return names_in(*(condition for condition, _ in self.alternatives))

    @property
    def parts(self) -> Sequence[Value]:
        return [member for _, member in self.alternatives]


class Selection(NamedTuple):
    """The form of `x[mask]` before compaction: the elements of the full space where `keep` holds."""

    shape: tuple[Index, ...]
    keep: Element
    element: Element
    mask: object  # Equal for equal masks.
    epoch: int


@dataclass(eq=False)
class ViewIdentity:
    """The mark of a view that the user's code has made, which is an object of its own even if it covers its base."""

    # Identifies the place that makes the view, and under a hint the trip too.
    # After a join it is 0 on the paths where the array is no such view.
    number: Expr
    # Whether it may have the same window as its base, which boxing would then give in its place.
    may_be_whole: bool
    # Where it was made, until it is first handed to Python.
    region: object = None
    # A variable or a container holds it, so Python may be handed it more than once.
    is_named: bool = False
    # Python may already have been handed another view with this number.
    is_ambiguous: bool = True


@dataclass(eq=False)
class ArrayValue(Traced):
    """An array: a view of a container, or within one statement a formula that is not stored yet.

    A stored array has `memlet` and `data`. A deferred one has `element`, or `selection` if a mask picks its elements.
    `ranks` orders the axes by stride, larger for slower, and is 0 where the stride says nothing. With `part`, it is the
    real or imaginary part of a complex container.
    """

    dtype: DType
    shape: tuple[Index, ...]
    ranks: tuple[int, ...]
    memlet: Memlet | None = None
    data: Data | None = None
    element: Element | None = None
    selection: Selection | None = None
    part: Literal["real", "imag"] | None = None
    writeable: bool = True
    # The stretch of straight-line code in which this is known to be one Python object, if any.
    region: object = None
    identity: ViewIdentity | None = field(default=None, init=False)

    python_class = np.ndarray

    @property
    def description(self) -> str:
        return f"a {self.ndim}-dimensional {self.dtype} array"

    @property
    def names(self) -> frozenset[str]:
        return self.stored[0].symbols | {self.container}

    @property
    def container(self) -> str:
        """The container that a stored array is a view of."""
        return self.stored[0].container

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Index:
        return product(self.shape)

    @property
    def order(self) -> tuple[int, ...]:
        """The axes, slowest first."""
        return common_order([self.ranks], self.ndim)

    @property
    def copy_order(self) -> tuple[int, ...]:
        """The axis order of a copy. Unlike in a ufunc's result, a broadcast axis becomes the fastest."""
        if all(rank or extent is ONE for rank, extent in zip(self.ranks, self.shape, strict=True)):
            return self.order
        return tuple(sorted(range(self.ndim), key=lambda axis: -self.ranks[axis]))

    @property
    def stored(self) -> tuple[Memlet, Data]:
        """The memlet and the descriptor of an array that is in memory."""
        assert self.memlet is not None and self.data is not None, "the array has not been stored"
        return self.memlet, self.data

    @property
    def strides(self) -> tuple[Index, ...]:
        """The strides of a stored array, in elements."""
        memlet, data = self.stored
        return memlet.strides(data.strides)

    def view(self, position: Position, shape: Sequence[Index]) -> ArrayValue:
        """A view of a stored array. `position` indexes this one, in the placeholders for the axes of `shape`."""
        memlet, ranks = self.stored[0], []
        for k, extent in enumerate(shape):
            moved = (rank for rank, index in zip(self.ranks, position, strict=True) if axis_name(k) in index.symbols)
            ranks.append(0 if extent is ONE else max(moved, default=0))
        viewed = ArrayValue(self.dtype, tuple(shape), tuple(ranks), memlet.view(position, shape), self.data)
        viewed.part, viewed.writeable = self.part, self.writeable
        return viewed

    def reader(self) -> Element:
        """The formula for the elements, as they are defined now. A selection has to be stored first."""
        if self.element:
            return self.element
        (memlet, data), part, dtype = self.stored, self.part, self.dtype
        if part:
            return lambda position: operation(part, dtype, Read(data.dtype, memlet.at(position)))
        return lambda position: Read(dtype, memlet.at(position))


@dataclass(frozen=True)
class Range(Traced):
    """A `range`, or with `regroup` a `prange`, whose loop may regroup its floating-point sums."""

    start: Value
    stop: Value
    step: Value
    regroup: bool = False

    python_class = range

    @property
    def parts(self) -> tuple[Value, ...]:
        return self.start, self.stop, self.step

    def construction(self) -> Construction:
        return Construction(range, self.parts)


@dataclass(frozen=True, eq=False)
class Construction(Traced):
    """The result of a call that is made only if the value is handed to Python."""

    function: Callable[..., Any]
    arguments: tuple[Value, ...]
    # A continuation gets the result, since the call would give another if it were made later.
    is_made_on_leaving: bool = False


class TracedFunction(Traced):
    """A callable that the traced code has made."""

    # The Python object for it, if its identity can matter.
    shared: Opaque | None = None


@dataclass(eq=False)
class Partial(TracedFunction):
    """The result of `functools.partial`."""

    function: Value
    arguments: tuple[Value, ...]
    keywords: Mapping[str, Value]
    created_at: int


@dataclass(frozen=True, eq=False)
class Outputs(Traced):
    """A tuple of numbers and arrays, each of which is an output of its own, even if it is constant or repeated."""

    members: tuple[Value, ...]


class Grid(NamedTuple):
    """Items that can also be had by their position in a space, whose last axis varies fastest."""

    shape: tuple[Index, ...]
    item: Callable[[Position], Value]


class Walk(NamedTuple):
    """A container that is being iterated over, with its length or its keys when that began."""

    container: Any
    outline: object


@dataclass(eq=False)
class Items(Traced):
    """Something to iterate over. With `unroll`, `item` needs a constant position.

    `rest` gives an iterable of the items from a position on, for Python to go on with.
    """

    length: Index
    item: Callable[[Index], Value]
    rest: Callable[[Index], Value] | None = None
    unroll: bool = False
    regroup: bool = False
    # For an iterator: the region where it can still be consumed.
    region: object = None
    retrace_hint: RetraceHint | None = None
    grid: Grid | None = None
    walked: tuple[Walk, ...] = ()
    # Asking for an item runs the user's code, as for a generator.
    runs_code: bool = False

    created_at = sys.maxsize  # An iterator has a position, which no join can carry.


class TracedContainer(Traced):
    """A destructured list or dict: the trace follows each member, and no object exists at run time.

    It can be changed only in the straight-line code that made it.
    """

    region: object = None
    # For one that came from outside: how to read the real object, and what to call it.
    source: Source | None = None
    path: str = ""


class TracedList(list[Value], TracedContainer):
    """A destructured list."""

    python_class, description = list, "a list"


class TracedDict(dict[Any, Value], TracedContainer):
    """A destructured dict, whose keys are known."""

    python_class, description = dict, "a dict"


@dataclass(frozen=True, eq=False)
class Opaque(Traced):
    """A Python object that exists only at run time, in `container`. Whatever is done with it is a callback."""

    container: str
    kind: type | None = None
    # A container or cell that was made during this call, and so is none that the trace has destructured.
    is_own: bool = False
    # The types that its attributes and items had when it was seen.
    hints: Mapping[object, Any] = field(default_factory=dict)
    # Its type has yet to be seen. Only a preview goes on from there.
    is_unseen: bool = False
    # An object from the same place has been seen to do something when it dies.
    finalizes: bool = False

    @property
    def python_class(self) -> type | None:
        return self.kind

    @property
    def description(self) -> str:
        return f"a {self.kind.__name__ if self.kind else 'Python object'} that is known only at run time"

    @property
    def names(self) -> frozenset[str]:
        return frozenset({self.container})


@dataclass(eq=False)
class Foreign(Traced):
    """A user's function, module or object from outside, whose `value` the tracer can look at.

    What is read from it is guarded: it is read again, and compared, at every call. `source` finds the object in a later
    call, and `path` names it.
    """

    value: Any
    source: Source
    path: str

    @property
    def python_class(self) -> type:
        return type(self.value)

    @property
    def description(self) -> str:
        return f"`{self.path}`"


@dataclass(frozen=True, eq=False)
class Method(Traced):
    """A bound method. `function` is the user's, or a registry entry."""

    owner: Value
    function: Value

    @property
    def parts(self) -> Sequence[Value]:
        return self.owner, self.function


@dataclass(frozen=True)
class Unmergeable(Traced):
    """A variable whose values on different paths cannot be held together. Only using it is an error."""

    reason: str
    retrace_hints: tuple[RetraceHint | None, ...] = ()
    # The Python objects in those values, which the variable no longer keeps alive.
    lost: tuple[Opaque, ...] = field(default=(), compare=False)


def supported(dtype: Any) -> DType:
    """The dtype, if it is one that compiles."""
    dtype = np.dtype(dtype)
    if dtype not in DTYPES or is_twin(dtype):
        raise UnsupportedError(f"the dtype {dtype}", "use bool, an integer type, float32/64 or complex64/128")
    return DTYPES[dtype]


def is_number(value: Value) -> bool:
    """Whether the value is one of Python's or NumPy's scalars, known or not."""
    return type(value) in PYTHON_DTYPES or isinstance(value, (Number, np.number, np.bool_))


def kind_of(value: Value) -> type:
    """The class of a number, known or not. For any other value it is `type(value)`."""
    return value.kind if isinstance(value, Number) else type(value)


def dtype_of(value: Value) -> DType:
    """The dtype of an array or a number."""
    if isinstance(value, ArrayValue):
        return value.dtype
    if kind_of(value) is int:  # Beyond int64, the dtype would depend on the value. That raises.
        return expr_of(value, INT64).dtype
    return PYTHON_DTYPES.get(kind_of(value)) or supported(kind_of(value))


def number(kind: type, expr: Expr) -> Value:
    """The number of this type that an expression gives. A constant stands for itself."""
    return kind(expr.value) if isinstance(expr, Constant) else Number(kind, expr)


def integer(index: Index) -> Value:
    """The Python integer that an index gives."""
    return number(int, index_value(index))


def plain(value: Value) -> Any:
    """The real number, for a `Number` that is constant. Any other value is returned as it is."""
    return number(value.kind, value.expr) if type(value) is Number else value


def expr_of(value: Value, dtype: DType | None = None) -> Expr:
    """The expression for a number, by default in its own dtype."""
    dtype = dtype or dtype_of(value)
    if isinstance(value, Number):
        if value.wide is not None and value.wide.dtype == dtype:
            return value.wide
        through = FLOAT64 if value.kind is int and dtype.kind in "fc" else dtype
        return cast(cast(value.expr, through), dtype)
    if type(value) is int and not fits_64_bits(value):
        if dtype.kind not in "fc" and not (dtype == np.uint64 and needs_unsigned(value)):
            raise UnsupportedError(f"the integer {value}, which needs more than 64 bits", "use a float")
        return constant(value, dtype)
    return cast(constant(value, INT64 if type(value) is int else dtype_of(value)), dtype)


def members(value: Value) -> Sequence[Value]:
    """What a tuple, list, dict or slice directly holds; nothing for any other value."""
    if isinstance(value, (tuple, list)):
        return value
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return list(value.values()) if isinstance(value, dict) else ()


def is_known(value: Value) -> bool:
    """Whether the value, and all in it, stands for itself. A traced list or dict of constants does."""
    return (not isinstance(value, Traced) or isinstance(value, TracedContainer)) and all(map(is_known, members(value)))


def is_from_outside(value: Value) -> bool:
    """Whether the value is a destructured list or dict that the traced code has not made itself."""
    return isinstance(value, TracedContainer) and value.source is not None


def retrace_hint_of(value: Value) -> RetraceHint | None:
    """The hint that would make the value a real Python object, if there is one."""
    return value.retrace_hint if isinstance(value, Traced) else None


def alternatives(value: Value) -> Sequence[tuple[Expr, Value]]:
    """Each thing that the value may be, with its condition. The first whose condition holds is the one."""
    return value.alternatives if isinstance(value, Choice) else ((TRUE, value),)


def possibilities(value: Value) -> Sequence[Value]:
    """The alternatives without their conditions."""
    return value.parts if isinstance(value, Choice) else (value,)


def choice(options: Sequence[tuple[Expr, Value]]) -> Value:
    """The value that has these alternatives."""
    return options[0][1] if len(options) == 1 else Choice(tuple(options))


def condition_for(value: Value, wanted: object) -> Expr:
    """The condition under which the value is this very object."""
    earlier: list[Expr] = []
    for condition, member in alternatives(value):
        if member is wanted:
            return all_of(*map(negation, earlier), condition)
        earlier.append(condition)
    return FALSE


def without(value: Value, excluded: object) -> Value:
    """The value, where it is known not to be this very object."""
    return choice([option for option in alternatives(value) if option[1] is not excluded])


def within(value: Value) -> Iterator[Value]:
    """The value and all that is in it, with the alternatives of a choice in its place."""
    if not isinstance(value, Choice):
        yield value
    for member in value.parts if isinstance(value, Choice) else members(value):
        yield from within(member)


def class_of(value: Value) -> Any:
    """The class of the Python value that this stands for, or None if that is not known."""
    if isinstance(value, Traced):
        return value.python_class
    return type(value) if isinstance(value, (tuple, slice)) or is_known(value) else None


def is_opaque(value: Value) -> bool:
    """Whether only Python can operate on the value, on some path."""
    return any(map(is_opaque, value.parts)) if isinstance(value, Choice) else isinstance(value, (Opaque, Foreign))


def holds_opaque(value: Value) -> bool:
    """Whether the value is, or holds, an object that only Python can operate on."""
    return any(isinstance(part, (Opaque, Foreign)) for part in within(value))


def describe(value: Value) -> str:
    """How an error message refers to the value."""
    return value.description if isinstance(value, Traced) else f"a value of type {type(value).__name__}"


def unsupported(reason: str) -> UnsupportedError:
    """The error for something that has no better remedy than to do it outside the compiled function."""
    return UnsupportedError(reason, MOVE_IT_OUT)
