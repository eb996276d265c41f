"""Keeps on the host, as loops, the maps that no kernel can run. The others get a form that a kernel can."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import perfect_nest, rewrite_nodes
from sdfgjit.ir.data import Array
from sdfgjit.ir.devices import calls_library
from sdfgjit.ir.expr import FALSE, TRUE, Expr, all_of, any_of, at_most
from sdfgjit.ir.index import Index
from sdfgjit.ir.library import LibraryNode, is_library_choice
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Free, Loop, Map, Node, State, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import private_copy
from sdfgjit_cuda.nodes import Shortcut
from sdfgjit_cuda.passes.extents import allocation_shapes, largest, volume, widths, with_ranges
from sdfgjit_cuda.passes.schedules.lanes import as_loop, native_lanes

# A product with this many multiplications fills the device, so a call for each beats one kernel for all.
_LEAST_WORK_PER_CALL = 1 << 27
# Fewer trips than this leave multiprocessors idle. A block gets through these iterations while Python launches once.
_MOST_LONG_TRIPS, _ITERATIONS_PER_LAUNCH = 128, 1 << 15


def keep_on_host(sdfg: SDFG) -> SDFG:
    def visit(body: Body) -> Body:
        return tuple(
            new for node in body for new in (hosted(node) if isinstance(node, Map) else [node.with_bodies(visit)])
        )

    def hosted(node: Map) -> Body:
        form, loop = kernel_form(node, sdfg.names), as_loop(node)
        is_large = TRUE if form is None else _has_large_trips(node)
        if form is None or is_large is TRUE:
            return (loop.with_bodies(visit),)
        if is_large is FALSE:
            return (form,)
        return (Shortcut(is_large, (loop.with_bodies(visit),), (form,), line=node.line),)

    return sdfg.with_body(
        visit(rewrite_nodes(sdfg.body, lambda node: node.body if isinstance(node, State) else (node,)))
    )


def kernel_form(node: Node, names: Names) -> Node | None:
    """Without library calls, and with allocations whose sizes the host knows."""
    if node.jumps or node.contains(Bind, Free) or len(native_lanes((node,))) > 1:
        return None
    if node.contains(LibraryNode, Shortcut):
        node = node.with_bodies(lambda body: _expanded(body, names))
    if calls_library(node):
        return None
    if not node.contains(Alloc):
        return node
    (node,) = private_copy((node,), {}, allocated_in((node,)), names)
    if (shapes := allocation_shapes((node,))) is None:
        return None

    def enlarged(inner: Node) -> Iterable[Node]:
        if isinstance(inner, Alloc):
            return (replace(inner, data=Array.dense(inner.data.dtype, shapes[inner.container], inner.data.order)),)
        return (inner,)

    return rewrite_nodes((node,), enlarged)[0]


def _expanded(body: Body, names: Names) -> Iterable[Node]:
    for node in body:
        if isinstance(node, Branch) and (isinstance(node, Shortcut) or (is_library_choice(node) and node.otherwise)):
            yield from _expanded(node.otherwise, names)
        elif isinstance(node, LibraryNode):
            yield from node.expand(names) or (node,)
        else:
            yield node.with_bodies(lambda nested: _expanded(nested, names))


def _has_large_trips(scope: Map) -> Expr:
    """Whether each fills the device. Fission sees to the maps that are in no loop."""
    maps, body = perfect_nest(scope, Map)
    trips, loops = volume(each.extent for each in maps), (node for node in body if isinstance(node, (Loop, While)))
    width = largest(filter(None, widths(tuple(loops), (), scope.defines)))
    are_few: Expr = FALSE
    if trips.symbols.isdisjoint(scope.defines) and not is_short(width, _ITERATIONS_PER_LAUNCH):
        are_few = all_of(at_most(trips, _MOST_LONG_TRIPS), at_most(trips * _ITERATIONS_PER_LAUNCH, width))
    return any_of(at_most(_LEAST_WORK_PER_CALL, _largest_call(scope)), are_few)


def _largest_call(scope: Map) -> Index:
    calls = ((node, ranges) for node, ranges in with_ranges((scope,)) if isinstance(node, LibraryNode))
    return largest(filter(None, (bound(node.work, ranges, True, scope.defines) for node, ranges in calls)))
