"""Keeps on the host, as loops, the maps that no kernel can or should run. The others get a form that a kernel can.

    map k in 0:K:                                     loop k in 0:K:
      Cholesky(a=work[k, 0:N, 0:N], ...)        ->      Cholesky(a=work[k, 0:N, 0:N], ...)

A map whose every iteration fills the device, by a large product or a long simulation, also stays on the host. If that
depends on the sizes, the program gets both forms.
"""

from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.extents import allocation_shapes, trip_count, with_ranges
from sdfgjit.analysis.propagation import bound
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import as_loop, perfect_nest, rewrite_kind, rewrite_outermost
from sdfgjit.ir.data import Array
from sdfgjit.ir.devices import calls_library
from sdfgjit.ir.expr import FALSE, TRUE, Expr, all_of, any_of, at_most
from sdfgjit.ir.library import LibraryCall, is_library_choice
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Free, Loop, Map, Node, State, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.scopes import private_copy
from sdfgjit_cuda.nodes import FastPath
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.widths import largest, native_lanes, widths


def keep_on_host(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context.at(context.rewrite_nodes(State, lambda state: state.body)))

    def on_host(node: Map) -> Body:
        return rewriter.rewrite_outermost((as_loop(node),), rewrite)

    def rewrite(node: Node) -> Body | None:
        if not isinstance(node, Map):
            return None
        with context.attempt(node):
            form, is_large = kernel_form(node, context.names), _has_large_iterations(node)
            require(is_large is not TRUE, "each of its iterations fills the device")
            return (form,) if is_large is FALSE else (FastPath(is_large, on_host(node), (form,), line=node.line),)
        return on_host(node)

    return rewriter.apply(rewrite)


def kernel_form(node: Node, names: Names) -> Node:
    """Return the node as a kernel can run it: without library calls, and with allocations whose sizes the host knows.

    It raises `Refused` if there is no such form.
    """
    require(not node.jumps, "it calls Python, returns, or leaves a loop around it")
    require(not node.contains(Bind, Free), "it gives an array another name or shape")
    require(len(native_lanes((node,))) <= 1, "its native code needs groups of different sizes")
    if node.contains(LibraryCall, FastPath):
        node = node.with_bodies(lambda body: _expanded(body, names))
    require(not calls_library(node), "it calls a library")
    if not node.contains(Alloc):
        return node
    body = private_copy((node,), {}, allocated_in((node,)), names)
    shapes = allocation_shapes(body)
    if shapes is None:
        raise Refused("the host cannot bound the size of one of its arrays")

    def enlarged(inner: Alloc) -> Body:
        return (replace(inner, data=Array.dense(inner.data.dtype, shapes[inner.container], inner.data.order)),)

    return rewrite_kind(body, Alloc, enlarged)[0]


def _expanded(body: Body, names: Names) -> Body:
    """Return the body with maps for each library call that has them, and with the general arm of each fast path."""

    def rewrite(node: Node) -> Body | None:
        if isinstance(node, Branch) and (isinstance(node, FastPath) or (is_library_choice(node) and node.otherwise)):
            return _expanded(node.otherwise, names)
        return node.expand(names) if isinstance(node, LibraryCall) else None

    return rewrite_outermost(body, rewrite)


def _has_large_iterations(scope: Map) -> Expr:
    """Return the condition that each iteration fills the device: by a library call, or by the maps in its loops.

    Large maps that are in no loop do not count, since fission gives each of those the whole device.
    """
    calls = ((node, ranges) for node, ranges in with_ranges((scope,)) if isinstance(node, LibraryCall))
    work = largest(bound(call.work, ranges, True, scope.defines) for call, ranges in calls)
    has_large_call = at_most(tuning.MIN_WORK_PER_CALL, work)

    maps, body = perfect_nest(scope, Map)
    trips, loops = trip_count(maps), tuple(node for node in body if isinstance(node, (Loop, While)))
    width = largest(widths(loops, (), scope.defines))
    if trips.symbols & scope.defines or is_short(width, tuning.ITERATIONS_PER_LAUNCH):
        return has_large_call
    are_few = at_most(trips, tuning.MAX_HOSTED_TRIPS)
    return any_of(has_large_call, all_of(are_few, at_most(trips * tuning.ITERATIONS_PER_LAUNCH, width)))
