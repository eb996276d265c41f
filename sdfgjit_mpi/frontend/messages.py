"""mpi4py's buffer specifications, such as `array` and `[array, count, datatype]`, as arguments of MPI's routines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import wraps

import numpy as np
from mpi4py import MPI

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.scalars import is_integer, to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType, dense_strides
from sdfgjit.ir.expr import (
    INT64,
    TRUE,
    Expr,
    Read,
    all_of,
    any_of,
    at_most,
    cast,
    constant,
    equal,
    index_value,
    negation,
)
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit_mpi.frontend.calls import call, handle, is_a, made, query, unsupported
from sdfgjit_mpi.nodes import Word
from sdfgjit_mpi.runtime import objects
from sdfgjit_mpi.runtime.handles import BYTE, SLOTS

INT32 = np.dtype(np.int32)
# Beyond any memory, and small enough for a sum of two not to overflow.
_LARGEST_COUNT = 2**61


@dataclass(frozen=True)
class Message:
    """A buffer as a routine's arguments. `words` are the address, the count or the counts and offsets, and the
    datatype.
    """

    words: tuple[Word, ...]
    stores: tuple[Memlet, ...] = ()
    # Copies a packed buffer back.
    finish: Callable[[], None] = lambda: None


IN_PLACE = Message((int(MPI.IN_PLACE), 0, SLOTS[BYTE]))


@dataclass(frozen=True)
class _Specification:
    """The parts of a buffer specification. Those that were left out are None."""

    buffer: Value
    count: Value = None
    displacement: Value = None
    datatype: Value = None


def is_in_place(value: Value) -> bool:
    """Whether the value is `MPI.IN_PLACE`."""
    return is_a(value, type(MPI.IN_PLACE))


def with_messages(lowering: Callable[..., Value]) -> Callable[..., Value]:
    """A decorator that calls a lowering once for each type that the parts of its specifications may have.

    The tracer does that only for tuples, and a specification is usually a list.
    """

    @wraps(lowering)
    def for_each_form(b: Builder, /, *arguments: Value, **keywords: Value) -> Value:
        def lower(*given: Value) -> Value:
            return lowering(b, *given[: len(arguments)], **dict(zip(keywords, given[len(arguments) :], strict=True)))

        given = (*arguments, *keywords.values())
        return distribute(b, lower, *(tuple(each) if isinstance(each, list) else each for each in given))

    return for_each_form


def send_or_receive(b: Builder, name: str, messages: Iterable[Message], *rest: Word) -> None:
    """Emit a call of a routine on these messages and further arguments, and then unpack what it has received."""
    messages = list(messages)
    stores = [memlet for message in messages for memlet in message.stores]
    call(b, name, *(word for message in messages for word in message.words), *rest, stores=stores)
    for message in messages:
        message.finish()


def simple(b: Builder, given: Value, is_written: bool, is_used: Expr = TRUE, blocks: Index = ONE) -> Message:
    """The message for a buffer with one count, for each of `blocks` ranks.

    Where it is not used, such as on a rank that is not the root, anything may be given.
    """
    specification = _parsed(given, (tuple, list))
    if specification.displacement is not None:
        raise unsupported(specification.displacement, "a displacement")
    buffer = _Buffer(b, specification, is_written, is_used)
    if specification.count is None:
        entries = buffer.entries()
        count = entries // blocks
        buffer.require(equal(count * blocks, entries), "{} entries do not divide into {} blocks", entries, blocks)
    else:
        count = to_index(b, specification.count)
        buffer.require(at_most(0, count), "negative count {}", count)
        buffer.require_room(count * blocks)
    return buffer.message(count)


def vector(b: Builder, given: Value, is_written: bool, is_used: Expr, blocks: Index, dtype: DType) -> Message:
    """The message for a buffer with a count and a displacement of that dtype for each rank."""
    specification = _parsed(given, (tuple,))
    buffer = _Buffer(b, specification, is_written, is_used)
    counts, displacements = (b.allocate(dtype, [blocks], hint=hint) for hint in ("counts", "displacements"))
    largest = min(int(np.iinfo(dtype).max), _LARGEST_COUNT)
    with b.when(is_used):
        if specification.count is None:
            entries = buffer.entries()
            count_at = _spread(entries, blocks)
        else:
            count_at = _per_rank(b, specification.count, blocks, lambda each, _: each)
        placed = specification.displacement
        displacement_at = None if placed is None else _per_rank(b, placed, blocks, lambda step, rank: step * rank)
        end = b.variable(constant(0, INT64), "end")
        with b.nest([blocks], kind=nodes.Loop) as (rank,):
            count = b.load_index(count_at(rank), "count")
            start = b.load_index(displacement_at(rank) if displacement_at else Read(INT64, end), "start")
            for out, value in ((counts, count), (displacements, start)):
                fits = all_of(at_most(-largest, value), at_most(value, largest))
                b.check(fits, OverflowError, "{} is too large", value)
                arrays.store_element(b, out, [rank], index_value(value))
            buffer.require(at_most(0, minimum(start, count)), "negative count or displacement for rank {}", rank)
            buffer.require_room(minimum(count, 1) * (start + count))
            b.emit(nodes.Tasklet(end, index_value(start + count)))
    return buffer.message(counts.stored[0], displacements.stored[0])


def in_flight(b: Builder, given: Value, is_written: bool, is_used: Expr) -> Message:
    """The message for a transfer that does not block.

    Nothing could unpack a copy when it arrives, so a strided buffer gets a datatype that describes it.
    """
    specification = _parsed(given, (tuple, list))
    array = specification.buffer
    if not isinstance(array, ArrayValue) or _in_wire_order(b, array)[1]:
        return simple(b, given, is_written, is_used)
    if array.part or (specification.count, specification.displacement) != (None, None):
        raise unsupported(array, "a strided buffer with a count")
    if is_written:
        arrays.prepare_write(b, array)
    memlet = _in_wire_order(b, array)[0].stored[0]
    element = () if specification.datatype is None else (handle(specification.datatype, MPI.Datatype),)
    datatype = made(b, MPI.Datatype, objects.strided_datatype, memlet, *element)
    return Message((memlet, 1, handle(datatype, MPI.Datatype)), (memlet,) if is_written else ())


def integers(b: Builder, given: Value, dtype: DType = INT32) -> ArrayValue:
    """A sequence of integers as a C array."""
    if isinstance(given, ArrayValue) and given.ndim == 1 and given.dtype.kind in "biu":
        return arrays.stored(b, arrays.converted(b, given, dtype))
    if not isinstance(given, (list, tuple)):
        raise unsupported(given, "a sequence of integers")
    out = b.allocate(dtype, [as_index(len(given))])
    for position, each in enumerate(given):
        arrays.store_element(b, out, [as_index(position)], index_value(to_index(b, each)))
    return out


def _parsed(given: Value, pairs: tuple[type, ...]) -> _Specification:
    """The parts of a specification. A count that is one of the classes `pairs` also has the displacement."""
    if not isinstance(given, (list, tuple)):
        return _Specification(given)
    if len(given) == 4:
        return _Specification(*given)
    if len(given) not in (2, 3):
        raise unsupported(given, "a message")
    is_typed = len(given) == 3 or is_a(given[1], MPI.Datatype) or isinstance(given[1], str)
    count = given[1] if len(given) - is_typed == 2 else None
    parsed = _Specification(given[0], count, None, given[-1] if is_typed else None)
    if not isinstance(parsed.count, pairs):
        return parsed
    if len(v.members(parsed.count)) != 2:
        raise unsupported(parsed.count, "a count and a displacement")
    count, displacement = v.members(parsed.count)
    return replace(parsed, count=count, displacement=displacement)


def _spread(entries: Index, blocks: Index) -> Callable[[Index], Expr]:
    """The count for each rank when the entries are shared out evenly. The first ranks get one more."""
    return lambda rank: index_value((entries + blocks - 1 - rank) // blocks)


def _per_rank(
    b: Builder, given: Value, blocks: Index, from_one: Callable[[Index, Index], Index]
) -> Callable[[Index], Expr]:
    """The count or displacement for each rank. For a single integer, `from_one` derives it from the rank."""
    if given is not None and is_integer(given):
        one = to_index(b, given)
        return lambda rank: index_value(from_one(one, rank))
    listed = given if isinstance(given, ArrayValue) and given.ndim == 1 else integers(b, given, INT64)
    if listed.dtype.kind not in "iu":
        raise unsupported(given, "counts")
    b.check(equal(listed.size, blocks), ValueError, "expecting {} items, got {}", blocks, listed.size)
    element = arrays.reader(b, listed)
    return lambda rank: cast(element([rank]), INT64)


def _in_wire_order(b: Builder, array: ArrayValue) -> tuple[ArrayValue, bool]:
    """The array with its elements in the order that they travel in, and whether that is the order in memory.

    mpi4py sends a Fortran array as it lies. Whatever is not contiguous goes in C's order.
    """
    arrays.stored(b, array)
    flipped = array.view(axes(array.ndim)[::-1], array.shape[::-1])
    flipped.ranks = array.ranks[::-1]
    if array.part:
        return array, False
    if b.facts.prove(_is_dense(array)):
        return array, True
    if array.ndim > 1 and array.order != tuple(range(array.ndim)):
        if (is_fortran := b.facts.decide(_is_dense(flipped))) is None and flipped.strides[-1] is ONE:
            raise unsupported(array, "a buffer whose order is known only at run time")
        if is_fortran:
            return flipped, True
    return array, False


def _is_dense(array: ArrayValue) -> Expr:
    """The condition that the array is contiguous in C's order."""
    dense = dense_strides(array.shape, range(array.ndim))
    triples = zip(array.shape, array.strides, dense, strict=True)
    return all_of(*(equal(stride, wanted) for extent, stride, wanted in triples if extent is not ONE))


class _Buffer:
    """A message's memory. What may be strided is packed, which MPI would otherwise do more slowly."""

    def __init__(self, b: Builder, specification: _Specification, is_written: bool, is_used: Expr) -> None:
        self._b, self._is_written, self._is_used = b, is_written, is_used
        array, datatype = specification.buffer, specification.datatype
        self._array = self._packed = None
        if isinstance(array, ArrayValue):
            self._array, is_dense = _in_wire_order(b, array)
            self._packed = None if is_dense else b.allocate(array.dtype, array.shape, hint="packed")
        elif array is not None:
            raise unsupported(array, "a buffer")
        self._is_typed = datatype is not None
        implied = SLOTS[self._array.dtype if self._array else BYTE]
        self._datatype: Word = handle(datatype, MPI.Datatype) if self._is_typed else implied
        if self._array and is_written:
            arrays.store_pending(b)
            if self._array.writeable:
                arrays.prepare_write(b, self._array)
            else:
                b.check(negation(is_used), BufferError, "the buffer to receive into is read-only")
        if self._array and self._packed:
            with b.when(is_used):  # A message that is shorter than the buffer leaves the rest as it was.
                arrays.fill(b, self._packed, self._array.reader())

    def require(self, condition: Expr, message: str, *values: Index) -> None:
        """Have the program raise unless the condition holds. mpi4py itself would read or write beyond the buffer."""
        is_fine = any_of(negation(self._is_used), condition)
        self._b.check(is_fine, ValueError, f"message: {message}", *values, python_checks=False)

    def require_room(self, entries: Index) -> None:
        """Have the program raise unless the entries fit.

        With a derived datatype nothing is checked, since a view then often just marks where the message starts.
        """
        if not self._is_typed or self._packed or not self._array:
            room = self.entries()
            self.require(at_most(entries, room), "{} entries do not fit in a buffer of {}", entries, room)

    def entries(self) -> Index:
        """The number of elements of the datatype that the buffer holds."""
        if not self._array or not self._is_typed:
            return self._array.size if self._array else ZERO
        size = self._array.size * self._array.dtype.itemsize
        _, extent = query(self._b, "Type_get_extent", self._datatype, bounds=(-(2**62), 2**62))
        entries = self._b.load_index(index_value(size // maximum(extent, 1)), "entries", (0, 2**62))
        self.require(equal(entries * extent, size), "{} bytes are not a multiple of the extent {}", size, extent)
        return entries

    def message(self, *counts: Word) -> Message:
        """The message for the buffer, with these counts."""
        if not self._array:
            return Message((0, *counts, self._datatype))
        memlet = (self._packed or self._array).stored[0]
        is_stored = self._is_written and self._array.writeable
        message = Message((memlet, *counts, self._datatype), (memlet,) if is_stored else ())
        return replace(message, finish=self._unpack) if is_stored and self._packed else message

    def _unpack(self) -> None:
        assert self._array and self._packed
        arrays.prepare_write(self._b, self._array)
        with self._b.when(self._is_used):
            arrays.fill(self._b, self._array, self._packed.reader())
