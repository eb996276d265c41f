"""Sums of products over named axes. Those that are matrix products become library calls."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import combinations
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import common_order
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import is_integer, to_axes, to_constant
from sdfgjit.frontend.core.values import ArrayValue, Position, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.algebra.einsum_layouts import optimized_layout
from sdfgjit.frontend.numpy.algebra.products import matmul
from sdfgjit.frontend.numpy.conversion import as_array, c_ordered, contiguity, dtype_or
from sdfgjit.frontend.numpy.reducing.reductions import reduce_elements
from sdfgjit.frontend.numpy.shapes import merged_axes, permuted, regrouped
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import FALSE, TRUE, Expr, all_of, cast, constant, negation, operation
from sdfgjit.ir.float_range import is_clear_of_underflow, is_finite, shrinkage
from sdfgjit.ir.index import ONE, Index, symbols_of
from sdfgjit.ir.memlet import axes

# A letter, or for an axis under the ellipsis its distance from the ellipsis's end.
Label = str | int
Term = frozenset[Label]
_LETTERS = dict(enumerate(ascii_uppercase + ascii_lowercase))

# A first call is often small, so a plan takes its extents to be larger.
_ROOM_TO_GROW = 8
_TYPICAL_EXTENT = 64
# Up to this many operands, every order is tried. Beyond it, the cheapest step that shares a label comes first.
_MOST_SEARCHED = 7


@dataclass(frozen=True, eq=False)
class _Factor:
    """An operand of a contraction, with a label for each of its axes."""

    array: ArrayValue
    labels: Sequence[Label]

    @property
    def slowest_first(self) -> list[Label]:
        """The labels in the order of the array's strides."""
        return [self.labels[axis] for axis in self.array.order]


@replaces(np.einsum)
def einsum(
    b: Builder,
    *arguments: Value,
    out: Value = None,
    optimize: Value = False,
    dtype: Value = None,
    order: Value = "K",
    casting: Value = "safe",
) -> Value:
    """`np.einsum`. NumPy checks the subscripts and gives the dtype, on small samples."""
    subscripts, operands = _subscripts_and_operands(arguments)
    if not v.is_known([optimize, order, casting]) or order not in ("K", "C", "F"):
        raise UnsupportedError("these options of np.einsum", "give constants")
    given = [as_array(b, each) for each in operands]
    options: dict[str, Any] = {"optimize": optimize, "order": order, "casting": casting}
    options["dtype"] = dtype_or(b, dtype, None)
    with b.running_python():
        sample = np.einsum(subscripts, *(np.ones((2,) * each.ndim, each.dtype) for each in given), **options)
    dtype = v.supported(sample.dtype)
    inputs, output = _parse(subscripts, [each.ndim for each in given])
    factors = [_diagonal(b, *pair) for pair in zip(given, inputs, strict=True)]
    if len(factors) == 1 and len(output) == len(factors[0].labels):
        result = permuted(b, factors[0].array, [factors[0].labels.index(label) for label in output])
    else:
        if optimize is not False:
            _require_any_path_agrees(factors, output, options["dtype"], dtype)
        layout = [k for k in _loop_order(b, factors, _all_labels(factors, output)) if k < len(output)]
        layout = layout if order == "K" else sorted(layout, reverse=order == "F")
        factors, extents = _aligned(b, factors)
        contraction = _Contraction(b, extents, dtype)
        result = contraction.compute(factors, output)
        if dtype.kind in "fc" and contraction.is_factored(factors, output):
            contraction.redo_if_out_of_range(result, factors, output, optimize)
        if optimize is not False and order == "K" and len(output) > 1:
            layout = optimized_layout(b, subscripts, given, optimize)
        if result.order != tuple(layout):
            result = arrays.converted(b, result, dtype, layout)
    found = result if isinstance(sample, np.ndarray) else arrays.scalar_or_array(b, result)
    return ufuncs.deliver_unconverted(b, found, out)


def _subscripts_and_operands(arguments: Sequence[Value]) -> tuple[str, Sequence[Value]]:
    """The two parts of either form of the call: a string first, or a list of numbered axes after each operand."""
    if arguments and isinstance(arguments[0], str):
        return arguments[0], arguments[1:]

    def term(numbers: Any) -> str:
        is_listed = isinstance(numbers, (list, tuple))
        if not is_listed or not all(n is ... or (type(n) is int and n in _LETTERS) for n in numbers):
            raise UnsupportedError("these subscripts of np.einsum", 'write them as in "ij,jk->ik"')
        return "".join("..." if n is ... else _LETTERS[n] for n in numbers)

    output = "->" + term(arguments[-1]) if len(arguments) % 2 else ""
    return ",".join(map(term, arguments[1::2])) + output, arguments[:-1:2]


def _require_any_path_agrees(
    factors: Sequence[_Factor], output: Sequence[Label], asked: DType | None, dtype: DType
) -> None:
    """Refuse operands whose result depends on the path.

    On its path NumPy combines operands in their own dtypes, in which integers wrap and booleans saturate.
    """
    narrow = [each for each in factors if each.array.dtype != dtype and (each.array.dtype.kind in "biu" or asked)]
    if len(narrow) > 1 or any(_private_labels(each, factors, output) for each in narrow):
        raise UnsupportedError("np.einsum with `optimize` on mixed dtypes", "convert the operands to one dtype")


def _private_labels(factor: _Factor, factors: Sequence[_Factor], output: Sequence[Label]) -> set[Label]:
    """The labels of a factor that neither the result nor another factor has."""
    return set(factor.labels).difference(output, *(each.labels for each in factors if each is not factor))


def _parse(subscripts: str, ndims: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand and of the result, from subscripts that NumPy has accepted."""

    def labels(term: str, hidden: int) -> list[Label]:
        before, dots, after = term.partition("...")
        return [*before, *(reversed(range(hidden)) if dots else ()), *after]

    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    return list(map(labels, terms, hidden)), labels(right, max(hidden))


def _diagonal(b: Builder, array: ArrayValue, labels: Sequence[Label]) -> _Factor:
    """The operand with one axis for each distinct label."""
    extents: dict[Label, Index] = {}
    for label, extent in zip(labels, array.shape, strict=True):
        arrays.check_extents_equal(b, extents.setdefault(label, extent), extent, "a diagonal has extents {} and {}")
    if len(extents) == len(labels):
        return _Factor(array, labels)
    own = dict(zip(extents, axes(len(extents)), strict=True))
    return _Factor(arrays.stored(b, array).view([own[x] for x in labels], list(extents.values())), list(extents))


def _aligned(b: Builder, factors: Sequence[_Factor]) -> tuple[list[_Factor], dict[Label, Index]]:
    """The factors broadcast to one extent for each label, and those extents."""
    extents: dict[Label, Index] = {}
    for factor in factors:
        for label, extent in zip(factor.labels, factor.array.shape, strict=True):
            (extents[label],) = arrays.broadcast_shape(b, [[extents.get(label, ONE)], [extent]])
    canonical, aligned = b.facts.canonical, []
    for factor in factors:
        array, shape = factor.array, [extents[label] for label in factor.labels]
        if list(map(canonical, shape)) != list(map(canonical, array.shape)):
            array = arrays.deferred(b, array.dtype, shape, arrays.broadcast_reader(b, array, shape), array.order)
            # Extents that are known only at run time clamp the indices, which should not be done for every term.
            array = arrays.stored(b, array) if len(shape) < len(extents) else array
        aligned.append(_Factor(array, factor.labels))
    return aligned, extents


def _all_labels(factors: Sequence[_Factor], output: Sequence[Label]) -> list[Label]:
    """The result's labels, and then those that are summed over."""
    summed = {label for factor in factors for label in factor.labels}.difference(output)
    return [*output, *sorted(summed, key=str)]


def _loop_order(b: Builder, factors: Sequence[_Factor], labels: Sequence[Label]) -> tuple[int, ...]:
    """The positions in `labels` as NumPy nests their loops, outermost first."""
    ranks = [dict(zip(each.labels, arrays.significant_ranks(b, each.array), strict=True)) for each in factors]
    return common_order([[own.get(label, 0) for label in labels] for own in ranks], len(labels))


class _Contraction(NamedTuple):
    """Computes sums of products in `dtype`, for factors whose labels have these `extents`."""

    b: Builder
    extents: dict[Label, Index]
    dtype: DType

    def compute(self, factors: Sequence[_Factor], output: Sequence[Label]) -> ArrayValue:
        """The sum over all labels but `output`, in the order of least work."""
        if len(factors) > 1:
            factors = [self._summed_alone(each, factors, output) for each in factors]
        if len(factors) == 2 and (found := self._as_matrix_product(factors, output)):
            return found
        if places := self._first_step(factors, output):
            pair, others, kept = _step(factors, places, output)
            return self.compute([_Factor(self.compute(pair, kept), kept), *others], output)
        return self._at_once(factors, output)

    def is_factored(self, factors: Sequence[_Factor], output: Sequence[Label]) -> bool:
        """Whether `compute` takes a factor out of a sum, or multiplies in another order."""
        if len(factors) > 1 and any(_private_labels(each, factors, output) for each in factors):
            return True
        return self._first_step(factors, output) is not None

    def redo_if_out_of_range(
        self, result: ArrayValue, factors: Sequence[_Factor], output: Sequence[Label], optimize: Value
    ) -> None:
        """Compute the result again on NumPy's path, if the cheaper one may have overflowed or underflowed."""
        b, dtype, path = self.b, self.dtype, self._numpy_path(factors, output, optimize)
        arrays.stored(b, result)

        def reduced(array: ArrayValue, name: str, measure: Callable[[Expr], Expr], start: Expr) -> Expr:
            read, every = arrays.reader(b, array), range(array.ndim)
            total = reduce_elements(
                b, name, array.shape, array.order, every, lambda at: measure(cast(read(at), dtype)), start
            )
            return v.expr_of(total)

        sizes = [reduced(each.array, "minimum", shrinkage, constant(1, np.finfo(dtype).dtype)) for each in factors]
        is_in_range = all_of(reduced(result, "logical_and", is_finite, TRUE), is_clear_of_underflow(*sizes))
        with b.when(negation(is_in_range)):
            for places in path[:-1]:
                chosen, others, kept = _step(factors, places, output)
                factors = [*others, _Factor(self._at_once(chosen, kept), kept)]
            arrays.fill(b, result, arrays.reader(b, self._at_once(factors, output)))

    def _first_step(self, factors: Sequence[_Factor], output: Sequence[Label]) -> tuple[int, int] | None:
        """The places of the two factors to combine first, or None to combine all at once."""
        terms = [frozenset(each.labels) for each in factors]
        return _first_pair(terms, frozenset(output), self._likely_sizes(_ROOM_TO_GROW)) if len(terms) > 2 else None

    def _at_once(self, factors: Sequence[_Factor], output: Sequence[Label]) -> ArrayValue:
        """One sum, whose terms are products of an element of every factor."""
        b, dtype, labels = self.b, self.dtype, _all_labels(factors, output)
        readers = [(arrays.reader(b, each.array), list(map(labels.index, each.labels))) for each in factors]

        def element(at: Position) -> Expr:
            values = (cast(read([at[k] for k in places]), dtype) for read, places in readers)
            return reduce(partial(operation, "multiply", dtype), values)

        shape, order = [self.extents[label] for label in labels], _loop_order(b, factors, labels)
        summed, zero = range(len(output), len(labels)), constant(0, dtype)
        return as_array(b, reduce_elements(b, "add", shape, order, summed, element, zero, terms="contraction"))

    def _summed_alone(self, factor: _Factor, factors: Sequence[_Factor], output: Sequence[Label]) -> _Factor:
        """The factor, summed over the labels that nothing else has."""
        private = _private_labels(factor, factors, output)
        kept = [label for label in factor.labels if label not in private]
        return _Factor(self.compute([factor], kept), kept) if private else factor

    def _as_matrix_product(self, pair: Sequence[_Factor], output: Sequence[Label]) -> ArrayValue | None:
        """The sum as a batch of matrix products, if it has rows, columns and an inner extent."""
        b, (left, right) = self.b, pair
        batch = [label for label in output if label in left.labels and label in right.labels]
        # Labels are grouped in the order of the strides, so that a group is more often one axis of a view.
        rows, columns = ([x for x in each.slowest_first if x in output and x not in batch] for each in pair)
        inner = [label for label in max(pair, key=lambda each: len(each.labels)).slowest_first if label not in output]
        if not (rows and columns and inner):
            return None
        if output.index(columns[0]) < output.index(rows[0]):
            left, right, rows, columns = right, left, columns, rows

        def matrices(factor: _Factor, *groups: Sequence[Label]) -> ArrayValue:
            """The factor with the batch's axes, and then one axis for each group of labels."""
            array = factor.array if factor.array.dtype == self.dtype else arrays.converted(b, factor.array, self.dtype)
            places = [[factor.labels.index(x) for x in group] for group in (*([x] for x in batch), *groups)]
            return merged_axes(b, array, places)

        labels = batch + rows + columns
        result = matmul(b, matrices(left, rows, inner), matrices(right, inner, columns))
        return permuted(b, regrouped(b, result, [self.extents[x] for x in labels]), list(map(labels.index, output)))

    def _numpy_path(self, factors: Sequence[_Factor], output: Sequence[Label], optimize: Any) -> list[Sequence[int]]:
        """The places of the operands that each of NumPy's steps combines, for the sizes being traced."""
        number, sizes = _all_labels(factors, output).index, self._likely_sizes(0)
        arguments: list[Any] = []
        for each in factors:
            arguments += np.broadcast_to(0.0, [sizes[label] for label in each.labels]), list(map(number, each.labels))
        _, *steps = np.einsum_path(*arguments, list(map(number, output)), optimize=optimize)[0]
        return steps

    def _likely_sizes(self, room: int) -> dict[Label, int]:
        """Each extent in the call being traced, and `room` more unless it is a constant.

        A symbol that only the data decides is taken to be like the largest of the others.
        """
        facts, extents = self.b.facts, self.extents
        evident = (
            n.evaluate(facts.parameters) for n in extents.values() if n.symbols and facts.is_parametric(n.symbols)
        )
        values = dict.fromkeys(symbols_of(extents.values()), max(evident, default=_TYPICAL_EXTENT)) | facts.parameters
        return {label: n.offset if n.is_constant else max(n.evaluate(values), 0) + room for label, n in extents.items()}


def _step(
    factors: Sequence[_Factor], places: Sequence[int], output: Sequence[Label]
) -> tuple[list[_Factor], list[_Factor], list[Label]]:
    """The factors that a step combines, the others, and the labels of its result."""
    chosen = [factors[k] for k in places]
    others = [each for each in factors if each not in chosen]
    needed = set(output).union(*(each.labels for each in others))
    labels = dict.fromkeys(label for each in chosen for label in each.slowest_first)
    return chosen, others, [label for label in labels if label in needed]


def _first_pair(terms: Sequence[Term], output: Term, sizes: dict[Label, int]) -> tuple[int, int] | None:
    """The places of the two terms that the order of least work combines first, or None for all at once.

    No temporary has more axes than an operand or the result.
    """
    most = max(len(output), *map(len, terms))

    def volume(labels: Iterable[Label]) -> int:
        return math.prod(sizes[label] for label in labels)

    @cache
    def best(terms: tuple[Term, ...]) -> tuple[int, tuple[int, int] | None]:
        """The least work for these terms, and the first pair of that order."""
        steps = []
        for i, j in combinations(range(len(terms)), 2) if len(terms) > 2 else ():
            others = [term for k, term in enumerate(terms) if k not in (i, j)]
            kept = (terms[i] | terms[j]) & output.union(*others)
            if len(kept) <= most:
                rest = tuple(sorted([kept, *others], key=lambda term: sorted(map(str, term))))
                steps.append((terms[i].isdisjoint(terms[j]), volume(terms[i] | terms[j]) + volume(kept), (i, j), rest))
        tried = steps if len(terms) <= _MOST_SEARCHED else sorted(steps)[:1]
        at_once = volume(output.union(*terms)) * (len(terms) - 1)
        plans = [(work + best(rest)[0], pair) for _, work, pair, rest in tried]
        return min([(at_once, None), *plans], key=lambda plan: plan[0])

    return best(tuple(terms))[1]


@replaces(np.tensordot, np.linalg.tensordot)
def tensordot(b: Builder, a: Value, other: Value, /, axes: Value = 2) -> ArrayValue:
    left, right = as_array(b, a), as_array(b, other)
    if is_integer(axes):
        count = to_constant(b, axes, "the number of axes")
        axes = list(range(-count, 0)), list(range(count))
    if not isinstance(axes, (tuple, list)) or len(axes) != 2:
        raise UnsupportedError("these `axes` of np.tensordot", "give a number, or a pair of sequences")
    first, second = to_axes(b, axes[0], left.ndim), to_axes(b, axes[1], right.ndim)
    if len(first) != len(second):
        b.fail(ValueError, "shape-mismatch for sum")
    for i, j in zip(first, second, strict=True):
        arrays.check_extents_equal(b, left.shape[i], right.shape[j], "shape-mismatch for sum: extents {} and {}")
    rows, columns = [k for k in range(left.ndim) if k not in first], [k for k in range(right.ndim) if k not in second]
    result = matmul(b, merged_axes(b, left, [rows, first]), merged_axes(b, right, [second, columns]))
    return regrouped(b, result, [left.shape[k] for k in rows] + [right.shape[k] for k in columns])


@replaces(np.inner)
def inner_product(b: Builder, a: Value, other: Value, /) -> Value:
    left, right = as_array(b, a), as_array(b, other)
    if not (left.shape and right.shape):
        return ufuncs.apply(b, np.multiply, left, right)
    return arrays.scalar_or_array(b, tensordot(b, left, right, (-1, -1)))


@replaces(np.dot, "dot")
def dot(b: Builder, a: Value, other: Value, /, out: Value = None) -> Value:
    left, right = as_array(b, a), as_array(b, other)
    if not (left.shape and right.shape):
        result = ufuncs.apply(b, np.multiply, left, right)
    elif right.ndim > 2:
        result = tensordot(b, left, right, (-1, -2))
    else:
        result = matmul(b, left, right)
        result = c_ordered(b, result) if left.ndim > 3 else result
    out = ufuncs.output(b, out)
    if out is not None:
        is_acceptable = contiguity(b, out, range(out.ndim)) if out.dtype == v.dtype_of(result) else FALSE
        b.check(is_acceptable, ValueError, "the output must be a C-ordered array of the result's dtype")
        return arrays.scalar_or_array(b, ufuncs.deliver_exactly(b, result, out))
    return result
