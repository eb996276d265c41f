"""The order in which NumPy adds a few floating-point numbers, and the mark that lets a compiled sum follow it.

NumPy totals each run of terms along its innermost loop, and adds the totals to the result one after another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Array, DType
from sdfgjit.ir.expr import (
    INT64,
    Expr,
    Operation,
    Read,
    at_most,
    compare,
    constant,
    index_of,
    index_value,
    operation,
    select,
)
from sdfgjit.ir.index import Index, as_index, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Assign, Body, Tasklet
from sdfgjit.ir.operations import SUMMAND

# A sum of more terms may be regrouped.
MOST_ORDERED_TERMS = 8
# The `run` of a sum such as `a[mask].sum()`, whose terms are one run of a length that the data decide.
SELECTED = as_index(-1)


@dataclass(frozen=True)
class Summand:
    """A term of one of NumPy's sums. As the operation "summand", it has the term's own value."""

    value: Expr
    position: Index  # Among the terms that go into one element, in NumPy's order.
    run: Index  # How many of those are totalled before they are added to the element: one, or all.
    count: Index  # The number of terms in the whole sum, before any mask.

    @property
    def expr(self) -> Expr:
        """The term's value with its mark."""
        indices = map(index_value, (self.position, self.run, self.count))
        return operation(SUMMAND, self.value.dtype, self.value, *indices)

    @property
    def is_short(self) -> Expr:
        """The condition that the sum has so few terms that it must have NumPy's order."""
        return at_most(self.count, MOST_ORDERED_TERMS)


def summand_of(expr: Expr) -> Summand | None:
    """The term that an expression is marked as, or None."""
    if not (isinstance(expr, Operation) and expr.name == SUMMAND and len(expr.operands) == 4):
        return None
    position, run, count = map(index_of, expr.operands[1:])
    return Summand(expr.operands[0], position, run, count) if position and run and count else None


def unmarked(expr: Expr) -> Expr:
    """The expression without the mark of a term, if it has one."""
    return term.value if (term := summand_of(expr)) else expr


def tree_width(dtype: DType) -> int:
    """The length from which NumPy totals a run as a tree, and not from left to right."""
    return 4 if dtype.kind == "c" else 8


def run_total(terms: Sequence[Expr], length: Expr) -> Expr:
    """NumPy's total of a short run. `terms` has `MOST_ORDERED_TERMS` members, which are zero from `length` on."""
    dtype, width = terms[0].dtype, tree_width(terms[0].dtype)
    add = partial(operation, "add", dtype)

    def tree(leaves: Sequence[Expr]) -> Expr:
        half = len(leaves) // 2
        return add(tree(leaves[:half]), tree(leaves[half:])) if half else leaves[0]

    # Each leaf takes one term of every whole group of `width`. What is left over comes last.
    total = reduce(add, terms)
    for whole in range(width, MOST_ORDERED_TERMS + 1, width):
        leaves = [reduce(add, terms[k:whole:width]) for k in range(width)]
        total = select(compare("greater_equal", length, whole), reduce(add, terms[whole:], tree(leaves)), total)
    return total


class RunBuffer:
    """A builder of the nodes that collect a short run, one term at a time."""

    def __init__(self, dtype: DType, names: Names, line: SourceLine | None) -> None:
        self._line = line
        self._dtype, self._names, self._terms = dtype, names, names.fresh("terms")
        self.length = Read(INT64, Memlet.element(names.fresh("filled")))

    def allocate(self) -> Body:
        """The nodes that make an empty buffer."""
        data = Array.dense(self._dtype, [as_index(MOST_ORDERED_TERMS)])
        return Alloc(self._terms, data, line=self._line), *self.clear()

    def clear(self) -> Body:
        """The nodes that empty the buffer."""
        zeros = (
            Tasklet(self._slot(as_index(k)), constant(0, self._dtype), line=self._line)
            for k in range(MOST_ORDERED_TERMS)
        )
        return *zeros, Tasklet(self.length.memlet, constant(0, INT64), line=self._line)

    def append(self, term: Expr) -> Body:
        """The nodes that add a term. Those of a run that is too long overwrite the last slot."""
        slot = self._names.fresh("slot")
        store = Tasklet(self._slot(minimum(symbol(slot), MOST_ORDERED_TERMS - 1)), term, line=self._line)
        advance = Tasklet(self.length.memlet, index_value(symbol(slot) + 1), line=self._line)
        return Assign(slot, self.length, line=self._line), store, advance

    @property
    def total(self) -> Expr:
        """NumPy's total of the collected terms."""
        return run_total([Read(self._dtype, self._slot(as_index(k))) for k in range(MOST_ORDERED_TERMS)], self.length)

    def _slot(self, position: Index) -> Memlet:
        return Memlet.element(self._terms, [position])
