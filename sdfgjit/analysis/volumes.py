"""Symbolic counts of arithmetic, and of the bytes that are loaded and stored, whether or not a cache serves them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import index_of
from sdfgjit.ir.library import LibraryCall, is_library_choice
from sdfgjit.ir.operations import ELEMENTARY
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.symbolic import symbol, to_sympy
from sdfgjit.ops.definition import Extension

# The real operations in a complex one. Comparing, converting and changing a sign are free.
ARITHMETIC = dict.fromkeys(ELEMENTARY | {"add", "subtract", "sqrt", "reciprocal", "square"}, 2)
ARITHMETIC |= dict.fromkeys(("multiply", "product", "divide"), 6)


class Counts(NamedTuple):
    """Operations and bytes, in SymPy. Both sides of a branch count, and a `while` loop makes `trips` trips."""

    operations: Any
    bytes: Any


def counts_by_line(sdfg: SDFG) -> dict[SourceLine | None, Counts]:
    """The counts for each source line that computes or moves anything."""
    found: defaultdict[SourceLine | None, list[Any]] = defaultdict(lambda: [sympy.S.Zero] * 2)
    for line, counts in _counted(sdfg.body, sdfg.data):
        found[line] = [total + more for total, more in zip(found[line], counts, strict=True)]
    return {line: Counts(*map(_tidied, totals)) for line, totals in found.items()}


def total(counts: Mapping[Any, Counts]) -> Counts:
    """The sum of some counts."""
    return Counts(*(_tidied(sympy.Add(*(each[k] for each in counts.values()))) for k in range(2)))


def _tidied(count: Any) -> Any:
    """The count in factored form, unless factoring would take long."""
    return sympy.factor(count) if sympy.count_ops(count) < 64 else count


def _counted(body: nodes.Body, data: Mapping[str, Data]) -> Iterator[tuple[SourceLine | None, Counts]]:
    """The counts of each node in a body, with the symbols that the body defines written out."""
    known: dict[Any, Any] = {}
    for node in body:
        if isinstance(node, nodes.Assign) and (index := index_of(node.value)):
            known[symbol(node.symbol)] = to_sympy(index).xreplace(known)
        for line, counts in _node(node, data):
            yield line, Counts(*(count.xreplace(known) for count in counts))


def _node(node: nodes.Node, data: Mapping[str, Data]) -> Iterator[tuple[SourceLine | None, Counts]]:
    """The counts of a node and of those inside it, each with its line."""
    if isinstance(node, (nodes.Tasklet, nodes.Assign, nodes.Branch, LibraryCall)):
        old_values = node.outputs if isinstance(node, nodes.Tasklet) and node.wcr else ()
        memlets = [m for m in (*node.inputs, *old_values, *node.outputs) if data[m.container].shape]
        if isinstance(node, Extension):
            memlets = list(node.operands)
        moved = sympy.Add(*(to_sympy(memlet.volume) * data[memlet.container].dtype.itemsize for memlet in memlets))
        counts = Counts(_operations(node, data), moved)
        if any(counts):
            yield node.line, counts
    # A library call and the expansion that stands in for it on small operands do the same work.
    for body in node.bodies[: 1 if is_library_choice(node) else None]:
        for line, counts in _counted(body, data):
            yield line, Counts(*(repeated(count, node) for count in counts))


def repeated(count: Any, scope: nodes.Node) -> Any:
    """A count summed over a scope's iterations. One that is not a polynomial is taken at the middle iteration."""
    if not isinstance(scope, nodes.Counted):
        return count * symbol("trips") if isinstance(scope, nodes.While) else count
    counter, start, stop = symbol(scope.symbol), to_sympy(scope.start), to_sympy(scope.stop)
    if not count.has(counter):
        return count * (stop - start)
    if count.is_polynomial(counter):
        return sympy.summation(sympy.expand(count), (counter, start, stop - 1))
    return count.xreplace({counter: sympy.floor((start + stop) / 2)}) * (stop - start)


def _operations(node: nodes.Node, data: Mapping[str, Data]) -> Any:
    """The real floating-point operations of one run of a node without a body."""
    if isinstance(node, Extension):
        return sympy.sympify(node.definition.cost(*(tuple(map(to_sympy, m.shape)) for m in node.operands)), strict=True)
    if isinstance(node, LibraryCall):
        return to_sympy(node.flops(data))
    value = node.condition if isinstance(node, nodes.Branch) else getattr(node, "value")  # noqa: B009
    done: list[tuple[Any, Any]] = [(part.name, part.dtype) for part in value.operations]
    done.append((getattr(node, "wcr", None), value.dtype))
    weights = ({"f": 1, "c": ARITHMETIC[name]}.get(dtype.kind, 0) for name, dtype in done if name in ARITHMETIC)
    return sympy.Integer(sum(weights))
