"""Sums of products over named axes. Those that are matrix products become library nodes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import arrays
from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, contiguity
from sdfgjit.frontend.numpy.products import matmul
from sdfgjit.frontend.numpy.reductions import reduce_elements
from sdfgjit.frontend.numpy.shapes import broadcast_to, permuted, regrouped
from sdfgjit.frontend.registry import replaces
from sdfgjit.frontend.scalars import is_integer, to_axes, to_constant
from sdfgjit.frontend.values import ArrayValue, Position, Value
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import FALSE, Expr, cast, constant, operation
from sdfgjit.ir.index import ONE, Index, product
from sdfgjit.ir.memlet import axes

# A letter, or for an axis under the ellipsis its distance from the ellipsis's end.
Label = str | int

# A first call is often small, so a plan takes its extents to be larger.
_ROOM_TO_GROW = 8
_TYPICAL_EXTENT = 64
# Up to this many operands, a plan tries several first steps.
_MOST_SEARCHED = 6
_MOST_TRIED = 4


@dataclass(frozen=True, eq=False)
class _Factor:
    array: ArrayValue
    labels: Sequence[Label]


@replaces(np.einsum)
def einsum(b: Builder, subscripts: Value, /, *operands: Value, out: Value = None, optimize: Value = False) -> Value:
    if not isinstance(subscripts, str) or not v.is_known(optimize):
        raise UnsupportedError("np.einsum without a string of subscripts", 'write them as in "ij,jk->ik"')
    given = [as_array(b, each) for each in operands]
    with b.running_python():
        sample = np.einsum(subscripts, *(np.ones((2,) * each.ndim, each.dtype) for each in given), optimize=optimize)
    dtype = v.supported(sample.dtype)
    inputs, output = _parse(subscripts, [each.ndim for each in given])
    factors, extents = _aligned(b, [_diagonal(b, *pair) for pair in zip(given, inputs, strict=True)])
    if len(factors) == 1 and len(output) == len(extents):
        result = permuted(b, factors[0].array, [factors[0].labels.index(label) for label in output])
    else:
        order = [k for k in _loop_order(b, factors, _all_labels(factors, output)) if k < len(output)]
        result = _contract(b, factors, output, extents, dtype)
        result = result if result.order == tuple(order) else arrays.converted(b, result, dtype, order)
    # The layout of NumPy's result then depends on the path that it picks.
    b.layout_is_guessed |= optimize is not False and len(output) > 1
    found = result if isinstance(sample, np.ndarray) else arrays.scalar_or_array(b, result)
    return ufuncs.deliver_unconverted(b, found, out)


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
            array = broadcast_to(b, array, tuple(map(v.integer, shape)))
        aligned.append(_Factor(array, factor.labels))
    return aligned, extents


def _all_labels(factors: Sequence[_Factor], output: Sequence[Label]) -> list[Label]:
    summed = {label for factor in factors for label in factor.labels}.difference(output)
    return [*output, *sorted(summed, key=str)]


def _loop_order(b: Builder, factors: Sequence[_Factor], labels: Sequence[Label]) -> tuple[int, ...]:
    ranks = [dict(zip(each.labels, arrays.telling_ranks(b, each.array), strict=True)) for each in factors]
    return v.common_order([[own.get(label, 0) for label in labels] for own in ranks], len(labels))


def _contract(
    b: Builder, factors: Sequence[_Factor], output: Sequence[Label], extents: dict[Label, Index], dtype: DType
) -> ArrayValue:
    if len(factors) == 2 and (found := _as_matrix_product(b, factors, output, extents, dtype)):
        return found
    if len(factors) > 2 and (step := _plan(b, [each.labels for each in factors], output, extents)[1]):
        pair, kept = [factors[k] for k in step[0]], step[1]
        merged = _Factor(_contract(b, pair, kept, extents, dtype), kept)
        return _contract(b, [merged, *(each for each in factors if each not in pair)], output, extents, dtype)
    labels = _all_labels(factors, output)
    readers = [(arrays.reader(b, each.array), list(map(labels.index, each.labels))) for each in factors]

    def element(at: Position) -> Expr:
        values = (cast(read([at[k] for k in places]), dtype) for read, places in readers)
        return reduce(partial(operation, "multiply", dtype), values)

    shape, order = [extents[label] for label in labels], _loop_order(b, factors, labels)
    summed = range(len(output), len(labels))
    return as_array(b, reduce_elements(b, "add", shape, order, summed, element, constant(0, dtype)))


def _plan(
    b: Builder, terms: Sequence[Sequence[Label]], output: Sequence[Label], extents: dict[Label, Index]
) -> tuple[int, tuple[tuple[int, int], list[Label]] | None]:
    """The least work, and the first step to it: two terms, and the labels that they leave. None means all at once.

    The sizes of the call being traced guide the choice. No temporary has more axes than an operand or the result.
    """

    def volume(labels: Iterable[Label]) -> int:
        known = [extents[label] for label in set(labels) if b.facts.is_parametric(extents[label].symbols)]
        sizes = (n.offset if n.is_constant else n.evaluate(b.facts.parameters) + _ROOM_TO_GROW for n in known)
        return math.prod([*sizes, *[_TYPICAL_EXTENT] * (len(set(labels)) - len(known))])

    steps, most = [], max(len(output), *map(len, terms))
    for i, j in combinations(range(len(terms)), 2) if len(terms) > 2 else ():
        others = [term for k, term in enumerate(terms) if k not in (i, j)]
        own = list(dict.fromkeys([*terms[i], *terms[j]]))
        kept = [label for label in own if label in set(output).union(*others)]
        if len(kept) <= most:
            steps.append((volume(own) + volume(kept), (i, j), kept, others))
    steps.sort(key=lambda step: step[0])
    plans = [
        (work + _plan(b, [kept, *others], output, extents)[0], (pair, kept))
        for work, pair, kept, others in steps[: _MOST_TRIED if len(terms) <= _MOST_SEARCHED else 1]
    ]
    at_once = volume([label for term in terms for label in term]) * (len(terms) - 1)
    return min([(at_once, None), *plans], key=lambda plan: plan[0])


def _as_matrix_product(
    b: Builder, pair: Sequence[_Factor], output: Sequence[Label], extents: dict[Label, Index], dtype: DType
) -> ArrayValue | None:
    left, right = pair
    batch = [label for label in output if label in left.labels and label in right.labels]
    rows, columns = ([x for x in output if x in each.labels and x not in batch] for each in pair)
    inner, other = ([label for label in each.labels if label not in output] for each in pair)
    if not (rows and columns and inner) or set(inner) != set(other):
        return None

    def matrices(factor: _Factor, *groups: Sequence[Label]) -> ArrayValue:
        array = factor.array if factor.array.dtype == dtype else arrays.converted(b, factor.array, dtype)
        arranged = permuted(b, array, [factor.labels.index(label) for group in (batch, *groups) for label in group])
        merged = [product(extents[label] for label in group) for group in groups]
        return regrouped(b, arranged, [extents[label] for label in batch] + merged)

    labels = batch + rows + columns
    result = matmul(b, matrices(left, rows, inner), matrices(right, inner, columns))
    return permuted(b, regrouped(b, result, [extents[x] for x in labels]), list(map(labels.index, output)))


@replaces(np.tensordot)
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
    outer, inner = [left.shape[k] for k in rows], product(left.shape[k] for k in first)
    rest = [right.shape[k] for k in columns]
    tall = regrouped(b, permuted(b, left, [*rows, *first]), [product(outer), inner])
    wide = regrouped(b, permuted(b, right, [*second, *columns]), [inner, product(rest)])
    return regrouped(b, matmul(b, tall, wide), outer + rest)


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
        result = arrays.converted(b, result, result.dtype, range(result.ndim)) if left.ndim > 3 else result
    if (out := ufuncs.output(b, out)) is not None:
        is_acceptable = contiguity(b, out, range(out.ndim)) if out.dtype == v.dtype_of(result) else FALSE
        b.check(is_acceptable, ValueError, "the output must be a C-ordered array of the result's dtype")
        return arrays.scalar_or_array(b, ufuncs.deliver_exactly(b, result, out))
    return result
