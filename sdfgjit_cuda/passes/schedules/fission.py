"""Cuts a nest's body into pieces with a kernel each, so that each piece can be scheduled by itself.

The iterations are independent, so any cut is legal. What passes from one piece to another is computed again if that
is cheap, and otherwise gets an element for each iteration.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from sdfgjit.analysis.cost import body_cost
from sdfgjit.analysis.dependence import private_to, touched
from sdfgjit.ir.bodies import redirect, walk
from sdfgjit.ir.expr import Expr, at_most
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, State
from sdfgjit_cuda.nodes import Prefix
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume
from sdfgjit_cuda.passes.nests import Nest, deepened, is_value
from sdfgjit_cuda.passes.scalars import with_values
from sdfgjit_cuda.passes.schedules.lanes import native_lanes

_DEAREST_TO_REPEAT = 8
_MOST_EXTRA_BYTES = 1 << 30


@dataclass(frozen=True)
class Fission:
    allocations: Body
    pieces: list[Nest]
    fits: Expr  # Whether the allocations are small enough.


def fission(nest: Nest, reduced: Collection[str], context: Context) -> Fission | None:
    """Each statement that holds a map, or updates one of the `reduced` containers, is a piece."""
    whole = State(nest.body)
    if whole.raises or whole.contains(Prefix) or native_lanes(nest.body):
        return None
    repeated = _repeatable(nest.body, context)
    rest = [node for node in nest.body if node not in repeated and not isinstance(node, Alloc)]
    runs = groupby(rest, lambda node: node if node.contains(Map) or not node.writes.isdisjoint(reduced) else None)
    bodies = [with_values(tuple(run), repeated) for _, run in runs]
    defined = State(tuple(rest)).defines
    if len(bodies) < 2 or any(not State(body).symbols & defined <= State(body).defines for body in bodies):
        return None

    private = private_to(
        tuple(node for node in nest.body if node not in repeated), filter(context.is_scalar, whole.writes)
    )
    uses, arrays = Counter(name for body in bodies for name in touched(body)), _allocations(nest.body)
    allocations, size = [], ZERO
    for name in sorted(name for name in private if uses[name] > 1 or name in arrays):
        data, depth = context.data[name], len(nest.maps)
        if not all(extent.symbols.isdisjoint(nest.symbols | whole.defines) for extent in data.shape):
            return None
        shape = [*(each.extent for each in nest.maps), *data.shape]
        order = [*range(depth), *(depth + axis for axis in getattr(data, "order", ()))]
        allocations.append(wide := context.allocate(name, data.dtype, shape, nest.maps[0].line, order))
        place = [symbol(each.symbol) - each.start for each in nest.maps]
        bodies = [redirect(body, name, partial(_widened, wide.container, place)) for body in bodies]
        if data.shape or not whole.contains(Map):  # One number for a whole row is nothing beside that row.
            size += volume(shape) * data.dtype.itemsize
    pieces = [deepened(replace(nest, body=body), context) for body in bodies]
    return Fission(tuple(allocations), pieces, at_most(size, _MOST_EXTRA_BYTES))


def _allocations(body: Body) -> set[str]:
    return {node.container for node in body if isinstance(node, Alloc)}


def _widened(container: str, place: list[Index], memlet: Memlet) -> Memlet:
    return Memlet(container, (*place, *memlet.subset), memlet.shape)


def _repeatable(body: Body, context: Context) -> list[Node]:
    """The cheap values that are the same wherever in the body they are computed."""
    stores = Counter(memlet.container for node in walk(body) for memlet in node.outputs)
    changing, found = set(stores) | State(body).defines, list[Node]()
    for node in body:
        is_cheap = is_value(node, context) and body_cost((node,)) <= _DEAREST_TO_REPEAT
        is_fixed = changing.isdisjoint(node.reads | node.symbols) and all(stores[name] == 1 for name in node.writes)
        if is_cheap and is_fixed and context.memory(node.reads).isdisjoint(context.memory(stores)):
            found.append(node)
            changing -= node.writes | node.defines
    return found
