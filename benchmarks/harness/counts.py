"""The arithmetic and the memory that an SDFG needs for concrete arguments. Where a count is not exact, it is low."""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.results import Counts
from sdfgjit.analysis.volumes import ARITHMETIC
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array, DType
from sdfgjit.ir.expr import Constant, Expr, IndexValue, Operation
from sdfgjit.ir.index import Factor, Index
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet, axis_name
from sdfgjit.ir.operations import UFUNCS
from sdfgjit.ir.sdfg import SDFG

# Only transformations that save arithmetic: others may recompute, which no floor should include.
_SAVING_ARITHMETIC = ("PruneUnusedOutputs", "Contractions", "ProductChains", "PruneUnusedOutputs")
_MOST_POINTS = 1 << 22

# All the iterations that reach a node are counted at once: each symbol and each count has one element for each.
_Values = NDArray[Any]


@dataclass(frozen=True)
class _Arithmetic:
    """Operations, and what their values depend on."""

    dtype: DType
    symbols: frozenset[str]
    reads: frozenset[str]


# Numbers of operations, and for a memlet the number of distinct elements.
_Tally = dict[_Arithmetic | Memlet, _Values]


class _Uncountable(Exception):
    """A count depends on data, or on too many iterations."""


@dataclass
class _Points:
    """The iterations that reach a node, with the value of each symbol in each."""

    size: int
    symbols: dict[str, _Values]

    def take(self, positions: _Values) -> "_Points":
        return _Points(len(positions), {name: values[positions] for name, values in self.symbols.items()})

    def index(self, index: Index) -> _Values:
        total = np.full(self.size, index.offset)
        for monomial, coefficient in index.terms:
            total += coefficient * np.prod([self._factor(factor) for factor in monomial], axis=0)
        return total

    def _factor(self, factor: Factor) -> _Values:
        if isinstance(factor, str):
            if factor not in self.symbols:
                raise _Uncountable
            return self.symbols[factor]
        function = {"min": np.minimum, "max": np.maximum, "floordiv": np.floor_divide}[factor.name]
        return np.asarray(function(self.index(factor.left), self.index(factor.right)))

    def value(self, expr: Expr) -> _Values:
        match expr:
            case Constant():
                return np.full(self.size, expr.value)
            case IndexValue():
                return self.index(expr.index)
            case Operation(name="cast"):
                return self.value(expr.operands[0]).astype(expr.dtype)
            case Operation() if expr.name in UFUNCS or expr.name == "select":
                function = getattr(np, "where" if expr.name == "select" else expr.name)
                return np.asarray(function(*map(self.value, expr.operands)), expr.dtype)
        raise _Uncountable


def count_call(function: Any, *arguments: Any) -> Counts | None:
    """The counts for a call of a jitted function. Of the arrays, only the layouts matter.

    None if control flow depends on data or jumps, if ranges depend on millions of outer iterations, or if the function
    reads arrays that are not its arguments.
    """
    sdfg = function.to_sdfg(*arguments, optimize=False)
    for name in _SAVING_ARITHMETIC:
        sdfg = sdfg.apply_all(name)
    bound = inspect.signature(function.py_func).bind(*arguments)
    bound.apply_defaults()
    named = {name.lstrip("_"): value for name, value in bound.arguments.items()}  # as the SDFG spells them
    if len(named) < len(bound.arguments) or not sdfg.arguments.keys() <= named.keys():
        return None
    return _count(sdfg, named)


def _count(sdfg: SDFG, arguments: Mapping[str, Any]) -> Counts | None:
    symbols = {name: np.array([each.value(arguments)], np.int64) for name, each in sdfg.parameters.items()}
    body, results = sdfg.body, set()
    if body and isinstance(last := body[-1], nodes.Return):
        body, results = body[:-1], {memlet.container for memlet in last.inputs}
    # Distinct indices mean distinct bytes only in dense arrays that overlap no others.
    visible = {name for name in results - sdfg.arguments.keys() if isinstance(sdfg.data[name], Array)}
    visible |= {name for name, data in sdfg.arguments.items() if isinstance(data, Array) and arguments[name].flags.forc}
    visible = visible.difference(*sdfg.overlapping)
    try:
        with np.errstate(all="ignore"):
            points = _Points(1, symbols)
            for node in sdfg.prologue:
                if isinstance(node, nodes.Assign):
                    _assign(node, points)
            tally = _Counter(sdfg, visible).body(body, points)
    except _Uncountable:
        return None
    operations: Counter[str] = Counter()
    touched: Counter[str] = Counter()
    for key, (number,) in tally.items():
        if isinstance(key, Memlet):
            touched[key.container] = max(touched[key.container], int(number))
        else:
            operations[np.finfo(key.dtype).dtype.name] += int(number)
    return Counts(dict(+operations), sum(number * sdfg.data[name].dtype.itemsize for name, number in touched.items()))


@dataclass(frozen=True)
class _Counter:
    """Tallies a body. Operations add up; of the elements that a memlet touches, the largest number stands."""

    sdfg: SDFG
    visible: set[str]  # the containers whose bytes count

    def body(self, body: nodes.Body, points: _Points) -> _Tally:
        tally: _Tally = {}
        for node in body if points.size else ():
            for key, numbers in self._node(node, points):
                combine = np.maximum if isinstance(key, Memlet) else np.add
                tally[key] = combine(tally.get(key, 0), numbers)
        return tally

    def _node(self, node: nodes.Node, points: _Points) -> Iterator[tuple[_Arithmetic | Memlet, _Values]]:
        match node:
            case nodes.While() | nodes.Break() | nodes.Return():
                raise _Uncountable
            case nodes.Assign():
                _assign(node, points)
            case nodes.State() | nodes.Block():
                yield from self.body(node.body, points).items()
            case nodes.Branch():
                holds = points.value(node.condition).astype(bool)
                for arm, chosen in ((node.then, np.flatnonzero(holds)), (node.otherwise, np.flatnonzero(~holds))):
                    for key, numbers in self.body(arm, points.take(chosen)).items():
                        yield key, np.bincount(chosen, numbers, points.size)
            case nodes.Counted():
                yield from self._scope(node, points)
            case nodes.Tasklet() | LibraryCall():
                yield from self._arithmetic(node, points)
                for memlet in (*node.inputs, *node.outputs):
                    if memlet.container in self.visible:
                        yield memlet, _elements(memlet, points)

    def _scope(self, node: nodes.Counted, points: _Points) -> Iterator[tuple[_Arithmetic | Memlet, _Values]]:
        trips = np.maximum(points.index(node.extent), 0)
        # Where every iteration counts the same, the first stands for them all.
        visits = trips if node.symbol in _steering(node.body) else np.minimum(trips, 1)
        if visits.sum() > _MOST_POINTS:
            raise _Uncountable
        owners = np.repeat(np.arange(points.size), visits)
        inner = points.take(owners)
        first_positions = visits.cumsum() - visits
        inner.symbols[node.symbol] = (points.index(node.start) - first_positions)[owners] + np.arange(inner.size)
        for key, numbers in self.body(node.body, inner).items():
            if _is_new_each_iteration(key, node):
                yield key, np.bincount(owners, numbers, points.size) * (trips // np.maximum(visits, 1))
            else:
                largest = np.zeros(points.size)
                np.maximum.at(largest, owners, numbers)
                yield key, largest

    def _arithmetic(self, node: nodes.Tasklet | LibraryCall, points: _Points) -> Iterator[tuple[_Arithmetic, _Values]]:
        if isinstance(node, LibraryCall):
            dtype = self.sdfg.data[node.outputs[0].container].dtype
            if dtype.kind in "fc":
                yield _Arithmetic(dtype, node.symbols, node.reads), points.index(node.flops(self.sdfg.data))
            return
        found = [(node.wcr, _Arithmetic(node.value.dtype, node.symbols, node.reads))]
        for part in node.value.walk():
            if isinstance(part, Operation):
                reads = frozenset(memlet.container for memlet in part.reads)
                found.append((part.name, _Arithmetic(part.dtype, part.symbols, reads)))
        for name, key in found:
            if name in ARITHMETIC and key.dtype.kind in "fc":
                yield key, np.full(points.size, float(ARITHMETIC[name] if key.dtype.kind == "c" else 1))


def _assign(node: nodes.Assign, points: _Points) -> None:
    # An unknown value matters only if a range or a condition uses it.
    with suppress(_Uncountable):
        points.symbols[node.symbol] = points.value(node.value).astype(np.int64)


def _steering(body: nodes.Body) -> set[str]:
    """The symbols that the counts of a body depend on."""
    symbols: set[str] = set()
    for node in reversed(list(walk(body))):
        match node:
            case nodes.Counted():
                symbols |= node.extent.symbols | (node.start.symbols if node.symbol in symbols else set())
            case nodes.Branch():
                symbols |= node.condition.symbols
            case nodes.Assign() if node.symbol in symbols:
                symbols |= node.value.symbols
            case LibraryCall():
                symbols |= {name for memlet in (*node.inputs, *node.outputs) for name in memlet.volume.symbols}
    return symbols


def _is_new_each_iteration(key: _Arithmetic | Memlet, scope: nodes.Counted) -> bool:
    """Whether iterations cannot share this work: it is not invariant, or its elements are certainly different."""
    if isinstance(key, Memlet):
        inner = scope.defines - {scope.symbol} | {axis_name(k) for k in range(len(key.shape))}
        return _separates(key, scope.symbol, inner)
    return not (key.symbols.isdisjoint(scope.defines) and key.reads.isdisjoint(scope.writes))


def _elements(memlet: Memlet, points: _Points) -> _Values:
    """A lower bound on the distinct elements of a memlet."""
    numbers = np.ones(points.size)
    names = [axis_name(k) for k in range(len(memlet.shape))]
    for k, extent in enumerate(memlet.shape):
        most = None if _separates(memlet, names[k], frozenset(names[k + 1 :])) else 1
        numbers *= np.clip(points.index(extent), 0, most)
    return numbers


def _separates(memlet: Memlet, name: str, inner: frozenset[str]) -> bool:
    """Whether different values of a symbol give different elements, whatever those of the `inner` symbols."""
    slopes = (index.coefficient(name) for index in memlet.subset if index.symbols.isdisjoint(inner))
    return any(slope is not None and slope.is_constant and slope.offset != 0 for slope in slopes)
