"""Shrinking: a transient loses an axis along which each iteration of a scope uses its own slice, down to a scalar.

It undoes scalar expansion, and is what makes fusion save memory.

    alloc wave: float64[n]         ->    map i in 0:n:
    map i in 0:n:                          wave = sin(a[i])
      wave[i] = sin(a[i])                  b[i] = wave + 1.0
      b[i] = wave[i] + 1.0
"""

from collections import defaultdict
from dataclasses import replace

from sdfgjit.analysis.dependence import private_axis
from sdfgjit.ir.bodies import redirect, rewrite_bodies
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import constant
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext


def shrink_transients(context: PassContext) -> SDFG:
    """The pass Shrinking."""

    def rewrite(body: Body) -> Body:
        nodes, inserted = dict(enumerate(body)), defaultdict[int, list[Node]](list)
        for position, allocation in enumerate(body):
            if isinstance(allocation, Alloc) and allocation.container not in context.addressed:
                del nodes[position]
                if places := [k for k in context.uses(body).positions(allocation.container) if k > position]:
                    # The allocation goes just before its first user, if not into it.
                    placed = _placed(allocation, tuple([nodes[k] for k in places]), context)
                    inserted[places[0]] += placed[: -len(places)]
                    nodes.update(zip(places, placed[-len(places) :], strict=True))
        return tuple([node for k in range(len(body)) for node in (*inserted.get(k, ()), nodes.get(k)) if node])

    return context.sdfg.with_body(rewrite_bodies(context.sdfg.body, rewrite, holding=Alloc))


def _placed(allocation: Alloc, body: Body, context: PassContext) -> Body:
    """The body with the allocation as deep inside, as late and as small as it can be."""
    name, shape = allocation.container, allocation.data.shape
    if ONE in shape:
        return _placed(*_without_axis(allocation, body, shape.index(ONE)), context)
    first = next((k for k, node in enumerate(body) if name in node.touches), None)
    if first is None:
        return body
    before, user, after = body[:first], body[first], body[first + 1 :]
    if isinstance(user, Counted) and not any(name in node.touches for node in after):
        if (axis := private_axis(user, name)) is not None:
            return (*before, replace(user, body=_placed(*_without_axis(allocation, user.body, axis), context)), *after)
    if shape:
        context.refuse(allocation, "no further axis of it is private to the iterations of one scope")
        return (*before, allocation, user, *after)
    if isinstance(user, Tasklet) and not user.wcr and name not in user.reads:
        return body
    # A scalar that only a loop touches counts as private to each trip, so this one needs a store before it.
    clear = Tasklet(Memlet.element(name), constant(0, allocation.data.dtype), line=allocation.line)
    return (*before, clear, user, *after)


def _without_axis(allocation: Alloc, body: Body, axis: int) -> tuple[Alloc, Body]:
    """The allocation and its users, with one axis dropped."""
    name, data = allocation.container, allocation.data
    order = [k - 1 if k > axis else k for k in data.order if k != axis]
    smaller = replace(allocation, data=Array.dense(data.dtype, data.shape[:axis] + data.shape[axis + 1 :], order))
    return smaller, redirect(body, name, lambda m: Memlet(name, m.subset[:axis] + m.subset[axis + 1 :], m.shape))
