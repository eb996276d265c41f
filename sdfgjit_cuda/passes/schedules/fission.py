"""Cuts a nest's body into pieces with a kernel each, so that each piece can be scheduled by itself.

The iterations are independent, so any cut is legal. What passes from one piece to another is computed again if that
is cheap, and otherwise gets an element for each iteration:

    map i in 0:M:                         alloc dots: float64[M]
      dot = 0.0                           map i:  dots[i] = 0.0
      map j:  dot <add>= a[i, j]*x[j]     map i, j:  dots[i] <add>= a[i, j]*x[j]
      map j:  y[j] <add>= dot*a[i, j]     map i, j:  y[j] <add>= dots[i]*a[i, j]
"""

from collections import Counter
from collections.abc import Collection
from itertools import groupby
from typing import NamedTuple

from sdfgjit.analysis.cost import body_cost
from sdfgjit.analysis.dependence import touched
from sdfgjit.analysis.extents import volume
from sdfgjit.ir.bodies import walk, with_axes
from sdfgjit.ir.data import axis_order
from sdfgjit.ir.expr import Expr, at_most
from sdfgjit.ir.index import ZERO, symbol
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, State
from sdfgjit_cuda.nodes import Prefix
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Nest, deepened
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import with_definitions
from sdfgjit_cuda.passes.widths import native_lanes


class Fission(NamedTuple):
    """The pieces of a nest, the arrays between them, and the condition that those are small enough."""

    allocations: Body
    pieces: list[Nest]
    fits: Expr


def fission(nest: Nest, reduced: Collection[str], rewriter: GpuRewriter) -> Fission | None:
    """Return the nest cut around each statement that holds a map or updates a `reduced` container; or None."""
    whole = State(nest.body)
    if whole.raises or whole.contains(Prefix) or native_lanes(nest.body):
        return None
    repeated = _repeatable(nest.body, rewriter)
    once = tuple(node for node in nest.body if node not in repeated)
    statements = tuple(node for node in once if not isinstance(node, Alloc))
    runs = groupby(statements, lambda node: node if node.contains(Map) or node.writes.intersection(reduced) else None)
    bodies = [with_definitions(tuple(run), repeated) for _, run in runs]
    # A symbol cannot pass from one kernel to another.
    defined = State(statements).defines
    if len(bodies) < 2 or any(State(body).symbols & defined - State(body).defines for body in bodies):
        return None

    users = Counter(name for body in bodies for name in touched(body))
    allocated = {node.container for node in once if isinstance(node, Alloc)}
    allocations, size, depth = [], ZERO, len(nest.maps)
    for name in sorted(name for name in rewriter.private(once) if users[name] > 1 or name in allocated):
        data = rewriter.data[name]
        if any(extent.symbols & (nest.symbols | whole.defines) for extent in data.shape):
            return None
        shape = [*(each.extent for each in nest.maps), *data.shape]
        order = [*range(depth), *(depth + axis for axis in axis_order(data))]
        wide = rewriter.at(nest.maps[0].line).array(name, data.dtype, shape, order)
        allocations.append(wide)
        position = [symbol(scope.symbol) - scope.start for scope in nest.maps]
        bodies = [with_axes(body, name, wide.container, position) for body in bodies]
        if data.shape or not whole.contains(Map):  # One number for a whole row is nothing beside that row.
            size += volume(shape) * data.dtype.itemsize
    pieces = [deepened(nest.with_body(*body), rewriter) for body in bodies]
    return Fission(tuple(allocations), pieces, at_most(size, tuning.MAX_FISSION_BYTES))


def _repeatable(body: Body, rewriter: GpuRewriter) -> list[Node]:
    """Return the cheap values that are the same wherever in the body they are computed."""
    stores = Counter(memlet.container for node in walk(body) for memlet in node.outputs)
    changing, found = set(stores) | State(body).defines, list[Node]()
    for node in body:
        is_cheap = rewriter.is_value(node) and body_cost((node,)) <= tuning.MAX_RECOMPUTED_COST
        is_fixed = changing.isdisjoint(node.reads | node.symbols) and all(stores[name] == 1 for name in node.writes)
        if is_cheap and is_fixed and rewriter.memory(node.reads).isdisjoint(rewriter.memory(stores)):
            found.append(node)
            changing -= node.writes | node.defines
    return found
