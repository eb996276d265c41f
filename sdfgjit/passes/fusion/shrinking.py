"""Drops a dimension of a transient when each iteration of a scope uses its own slice, down to a scalar."""

from dataclasses import replace

from sdfgjit.analysis.dependence import private_axis
from sdfgjit.ir.bodies import redirect, rewrite_bodies
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import constant
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import addressed


def shrink_transients(sdfg: SDFG) -> SDFG:
    pinned = addressed(sdfg)

    def rewrite(body: Body) -> Body:
        for alloc in [node for node in body if isinstance(node, Alloc) and node.container not in pinned]:
            position = body.index(alloc)
            body = body[:position] + _placed(alloc, body[position + 1 :])
        return body

    return sdfg.with_body(rewrite_bodies(sdfg.body, rewrite))


def _placed(alloc: Alloc, body: Body) -> Body:
    """The body with the allocation as deep inside, and as small, as it can be."""
    name = alloc.container
    users = [k for k, node in enumerate(body) if name in node.reads or name in node.writes]
    if ONE in alloc.data.shape:
        axis = alloc.data.shape.index(ONE)
        return _placed(_without_axis(alloc, axis), _drop(body, name, axis))
    if len(users) == 1 and isinstance(scope := body[users[0]], Counted):
        if (private := private_axis(scope, name)) is not None:
            inner = _placed(_without_axis(alloc, private), _drop(scope.body, name, private))
            return (*body[: users[0]], replace(scope, body=inner), *body[users[0] + 1 :])
    if not alloc.data.shape and users:
        first = body[users[0]]
        if isinstance(first, Tasklet) and not first.wcr and name not in first.reads:
            return body
        # A scalar that only a loop touches counts as private to each trip, so this one needs a store before it.
        clear = Tasklet(Memlet.element(name), constant(0, alloc.data.dtype), line=alloc.line)
        return (*body[: users[0]], clear, *body[users[0] :])
    return (*body[: users[0]], alloc, *body[users[0] :]) if users else body


def _without_axis(alloc: Alloc, axis: int) -> Alloc:
    data = alloc.data
    order = [k - (k > axis) for k in data.order if k != axis]
    return replace(alloc, data=Array.dense(data.dtype, data.shape[:axis] + data.shape[axis + 1 :], order))


def _drop(body: Body, container: str, axis: int) -> Body:
    return redirect(body, container, lambda m: Memlet(container, m.subset[:axis] + m.subset[axis + 1 :], m.shape))
