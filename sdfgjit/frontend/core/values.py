"""What the tracer computes with.

Whatever is known while tracing (constants, strings, tuples, slices, modules, dtypes) stands for itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.retracing import RetraceHint
from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    Constant,
    Expr,
    Read,
    cast,
    constant,
    index_value,
    operation,
)
from sdfgjit.ir.index import ONE, Index, product
from sdfgjit.ir.memlet import Memlet, axis_name

Value = Any
Position = Sequence[Index]
Element = Callable[[Position], Expr]
# Reads an input again, given the arguments of a later call.
Source = Callable[[tuple[Any, ...]], Any]

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
DTYPES: dict[DType, DType] = {
    np.dtype(code): np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()
}
MOVE_IT_OUT = "move this out of the compiled function, and pass its result in"
UNBOUND = type("Unbound", (), {"__repr__": lambda self: "<unbound>"})()


@dataclass(frozen=True)
class Number:
    """A scalar of the Python or NumPy type `kind`. Its expression reads only what never changes.

    `wide`, if given, holds the same value in another dtype, which spares a `Choice` its branch.
    `origins` are the checked operations that a Python integer comes from; see `wide/widening.py`.
    """

    kind: type
    expr: Expr
    wide: Expr | None = None
    origins: tuple[object, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Choice:
    """A value whose type depends on the path taken: the first alternative whose condition holds."""

    alternatives: tuple[tuple[Expr, Value], ...]


@dataclass(frozen=True)
class Selection:
    """The form of `x[mask]` before compaction: the elements of the full space where `keep` holds."""

    shape: tuple[Index, ...]
    keep: Element
    element: Element
    mask: object  # Equal for equal masks.
    epoch: int


@dataclass(eq=False)
class ViewIdentity:
    """Marks a view that the user's code has made. It is an object of its own, even if it covers its whole base."""

    # Tells the places that make views apart. After a merge it is 0 on the paths where the array is no such view.
    number: Expr
    # Whether it may have the same window as its base, which boxing would then give in its place.
    may_be_whole: bool
    # Where it was made, until it is first handed to Python.
    region: object = None
    # A variable or a container holds it, so Python may be handed it more than once.
    is_named: bool = False


@dataclass(eq=False)
class ArrayValue:
    """An array: a view of a container, or within one statement an expression that is not stored yet.

    `ranks` orders the axes by stride, larger for slower; it is 0 where the stride says nothing.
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

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Index:
        return product(self.shape)

    @property
    def order(self) -> tuple[int, ...]:
        return common_order([self.ranks], self.ndim)

    @property
    def copy_order(self) -> tuple[int, ...]:
        """The axis order of a copy. Unlike in a ufunc's result, a broadcast axis becomes the fastest."""
        if all(rank or extent is ONE for rank, extent in zip(self.ranks, self.shape, strict=True)):
            return self.order
        return tuple(sorted(range(self.ndim), key=lambda axis: -self.ranks[axis]))

    @property
    def stored(self) -> tuple[Memlet, Data]:
        assert self.memlet is not None and self.data is not None, "the array has not been stored"
        return self.memlet, self.data

    @property
    def strides(self) -> tuple[Index, ...]:
        memlet, data = self.stored
        return memlet.strides(data.strides)

    def view(self, position: Position, shape: Sequence[Index]) -> ArrayValue:
        memlet, data = self.stored
        ranks = []
        for k, extent in enumerate(shape):
            moved = (rank for rank, index in zip(self.ranks, position, strict=True) if axis_name(k) in index.symbols)
            ranks.append(0 if extent is ONE else max(moved, default=0))
        viewed = memlet.view(position, shape)
        return ArrayValue(
            self.dtype, tuple(shape), tuple(ranks), viewed, data, part=self.part, writeable=self.writeable
        )

    def reader(self) -> Element:
        """The elements as they are defined now. A selection has to be stored first."""
        if self.element:
            return self.element
        (memlet, data), part, dtype = self.stored, self.part, self.dtype
        if part:
            return lambda position: operation(part, dtype, Read(data.dtype, memlet.at(position)))
        return lambda position: Read(dtype, memlet.at(position))


@dataclass(frozen=True)
class Range:
    start: Value
    stop: Value
    step: Value
    regroup: bool = False


@dataclass(frozen=True, eq=False)
class Construction:
    """The result of a call that is made only if the value is handed to Python."""

    function: Callable[..., Any]
    arguments: tuple[Value, ...]
    # A continuation gets the result, since the call would give another if it were made later.
    is_made_on_leaving: bool = False

    is_traced = True


@dataclass(eq=False)
class Partial:
    """What `functools.partial` makes."""

    function: Value
    arguments: tuple[Value, ...]
    keywords: Mapping[str, Value]
    created_at: int
    retrace_hint: RetraceHint | None = None
    shared: Opaque | None = None  # The Python object for it, if its identity can matter.

    is_traced = True


@dataclass(frozen=True, eq=False)
class Outputs:
    """A tuple of numbers and arrays, each of which is an output of its own, even if it is constant or repeated."""

    members: tuple[Value, ...]

    is_traced = True


@dataclass(frozen=True)
class Grid:
    """Items that can also be had by their position in a space, whose last axis varies fastest."""

    shape: tuple[Index, ...]
    item: Callable[[Position], Value]


class Walk(NamedTuple):
    """A container that is being iterated over, with its length or its keys when that began."""

    container: Any
    outline: object


@dataclass(eq=False)
class Items:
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


class TracedList(list[Value]):
    """A list, which can be changed only in the straight-line code that made it."""

    region: object = None
    source: Source | None = None
    path: str = ""
    created_at: int = 0
    retrace_hint: RetraceHint | None = None  # What makes it a Python object.


class TracedDict(dict[Any, Value]):
    region: object = None
    source: Source | None = None
    path: str = ""
    created_at: int = 0
    retrace_hint: RetraceHint | None = None


@dataclass(frozen=True, eq=False)
class Opaque:
    """A Python object that exists only at run time. Whatever is done with it is a callback."""

    container: str
    kind: type | None = None
    # A container or cell that was made during this call, and so is none that the trace has taken apart.
    is_own: bool = False
    # The types that its attributes and items had when it was seen.
    hints: Mapping[object, Any] = field(default_factory=dict)
    # Its type has yet to be seen. Only a preview goes on from there.
    is_unseen: bool = False

    is_traced = True


@dataclass(eq=False)
class Foreign:
    """A user's function, module or object. What is read from it is read again, and compared, at every call."""

    value: Any
    source: Source
    path: str


@dataclass(frozen=True, eq=False)
class Method:
    owner: Value
    function: Value


@dataclass(frozen=True)
class Unmergeable:
    """A variable whose values on different paths cannot be held together. Only using it is an error."""

    description: str
    retrace_hints: tuple[RetraceHint | None, ...] = ()


def supported(dtype: Any) -> DType:
    dtype = np.dtype(dtype)
    if dtype not in DTYPES:
        raise UnsupportedError(f"the dtype {dtype}", "use bool, an integer type, float32/64 or complex64/128")
    return DTYPES[dtype]


def is_number(value: Value) -> bool:
    return type(value) in PYTHON_DTYPES or isinstance(value, (Number, np.number, np.bool_))


def kind_of(value: Value) -> type:
    return value.kind if isinstance(value, Number) else type(value)


def dtype_of(value: Value) -> DType:
    if isinstance(value, ArrayValue):
        return value.dtype
    if kind_of(value) is int:  # Beyond int64, the dtype would depend on the value. That raises.
        return expr_of(value, INT64).dtype
    return PYTHON_DTYPES.get(kind_of(value)) or supported(kind_of(value))


def number(kind: type, expr: Expr) -> Value:
    return kind(expr.value) if isinstance(expr, Constant) else Number(kind, expr)


def integer(index: Index) -> Value:
    return number(int, index_value(index))


def plain(value: Value) -> Value:
    """The value itself, for a number that is known."""
    return number(value.kind, value.expr) if type(value) is Number else value


def expr_of(value: Value, dtype: DType | None = None) -> Expr:
    dtype = dtype or dtype_of(value)
    if isinstance(value, Number):
        if value.wide is not None and value.wide.dtype == dtype:
            return value.wide
        through = FLOAT64 if value.kind is int and dtype.kind in "fc" else dtype
        return cast(cast(value.expr, through), dtype)
    if type(value) is int and not -(2**63) <= value < 2**63:
        if dtype.kind not in "fc" and not (dtype == np.uint64 and 0 <= value < 2**64):
            raise UnsupportedError(f"the integer {value}, which needs more than 64 bits", "use a float")
        return constant(value, dtype)
    return cast(constant(value, INT64 if type(value) is int else dtype_of(value)), dtype)


def members(value: Value) -> Sequence[Value]:
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, (tuple, list)) else ()


def is_known(value: Value) -> bool:
    """Whether the value, and all in it, stands for itself."""
    traced = (Number, Choice, ArrayValue, Range, Items, Foreign, Method, Unmergeable)
    return not isinstance(value, traced) and not hasattr(value, "is_traced") and all(map(is_known, members(value)))


def within(value: Value) -> Iterator[Value]:
    """The value and all that is in it, with the alternatives of a choice in its place."""
    if not isinstance(value, Choice):
        yield value
    for member in [x for _, x in value.alternatives] if isinstance(value, Choice) else members(value):
        yield from within(member)


def class_of(value: Value) -> Any:
    """The class of the Python value that this stands for, or None if that is not known."""
    if isinstance(value, (Number, Opaque)):
        return value.kind
    if isinstance(value, Foreign):
        return type(value.value)
    stand_ins: dict[type, type] = {ArrayValue: np.ndarray, TracedList: list, TracedDict: dict, Range: range}
    return stand_ins.get(type(value)) or (type(value) if isinstance(value, (tuple, slice)) or is_known(value) else None)


def is_opaque(value: Value) -> bool:
    """Whether only Python can operate on the value, on some path."""
    if isinstance(value, Choice):
        return any(is_opaque(member) for _, member in value.alternatives)
    return isinstance(value, (Opaque, Foreign))


def holds_opaque(value: Value) -> bool:
    return any(isinstance(part, (Opaque, Foreign)) for part in within(value))


def describe(value: Value) -> str:
    if isinstance(value, ArrayValue):
        return f"a {value.ndim}-dimensional {value.dtype} array"
    if isinstance(value, Foreign):
        return f"`{value.path}`"
    if isinstance(value, Opaque):
        return f"a {value.kind.__name__ if value.kind else 'Python object'} that is known only at run time"
    if isinstance(value, (TracedList, TracedDict)):
        return "a list" if isinstance(value, list) else "a dict"
    return f"a value of type {kind_of(value).__name__}"


def ranks_of(order: Sequence[int], shape: Sequence[Index]) -> tuple[int, ...]:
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
