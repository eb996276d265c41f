"""Reads a destructured list or tuple of numbers at a position that is known only at run time.

A loop over such a sequence then has one copy of its body, however long the sequence is.
"""

from collections.abc import Callable, Sequence

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.conversion import backing_vector
from sdfgjit.ir.index import Index, as_index

# Gives the member at a position, which is within the sequence.
Table = Callable[[Index], Value]


def progression(members: Sequence[Value]) -> Table | None:
    """The formula for constant integers that are equal steps apart, as in `list(range(n))`; or None."""
    if len(members) < 2 or not all(type(member) is int and abs(member) < 2**61 for member in members):
        return None
    numbers: Sequence[int] = members  # type: ignore[assignment]
    start, step = numbers[0], numbers[1] - numbers[0]
    if any(number != start + step * position for position, number in enumerate(numbers)):
        return None
    return lambda position: v.integer(start + step * position)


def table_of(b: Builder, members: Sequence[Value]) -> Table | None:
    """A table of numbers of one type, or of tuples whose columns are such; None for any other members.

    If it needs memory, that is filled at the present point, but only once the table is read.
    """
    first = members[0]
    if any(v.kind_of(member) is not v.kind_of(first) for member in members):
        return None
    if isinstance(first, tuple):
        return _table_of_tuples(b, members)  # type: ignore[arg-type]
    if not v.is_number(first) or any(map(is_wide, members)):
        return None
    if all(member is first for member in members):
        return lambda position: first
    return progression(members) or table_in_place(b, members) or _stored_table(b, members)


def table_in_place(b: Builder, members: Sequence[Value]) -> Table | None:
    """A table of numbers that are the elements of a vector already, or None."""
    element, kind = backing_vector(members), v.kind_of(members[0])
    return element and (lambda position: v.Number(kind, b.load(element([position]), "member")))


def _table_of_tuples(b: Builder, rows: Sequence[tuple[Value, ...]]) -> Table | None:
    if any(len(row) != len(rows[0]) for row in rows):
        return None
    kind, columns = type(rows[0]), [table_of(b, column) for column in zip(*rows, strict=True)]
    if not all(columns):
        return None
    return lambda position: tuple.__new__(kind, [column(position) for column in filter(None, columns)])


def _stored_table(b: Builder, numbers: Sequence[Value]) -> Table:
    place, kind = b.reserve(), v.kind_of(numbers[0])
    vector: ArrayValue

    def member(position: Index) -> Value:
        nonlocal vector
        if not len(place):  # Rewinding the trace may have emptied it again.
            b.will_change(place)
            with b.into(place):
                vector = b.allocate(v.dtype_of(numbers[0]), [as_index(len(numbers))], hint="table")
                for k, number in enumerate(numbers):
                    arrays.store_element(b, vector, [as_index(k)], v.expr_of(number))
        return v.Number(kind, b.load(vector.reader()([position]), "member"))

    return member
