"""The two ways to resolve conflicting updates: an accumulator in a register, or an atomic operation."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from sdfgjit.ir.bodies import find, rewrite_kind
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import Expr, constant
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Node, State, Tasklet
from sdfgjit.ir.resolution import Resolution, neutral
from sdfgjit_cuda.nodes import Atomic
from sdfgjit_cuda.passes.nests import Conflicts, Nest
from sdfgjit_cuda.passes.rewriter import GpuRewriter


class Accumulator(NamedTuple):
    """A thread's scalar, which collects the updates of one element.

    `clear` goes before those, and `deliver` after them, where it updates the element itself.
    """

    scalar: Memlet
    wcr: Resolution
    clear: Node
    deliver: Node


def identity(wcr: Resolution, dtype: DType) -> Expr:
    """Return what an accumulator starts from. For a sum it is -0.0, since adding 0.0 would change a -0.0."""
    return constant(-dtype.type(0), dtype) if wcr == "add" and dtype.kind in "fc" else neutral(wcr, dtype)


def updates_in(body: Body) -> list[Tasklet]:
    return [node for node in find(Tasklet, body) if node.wcr]


def collectable(nest: Nest, conflicts: Conflicts, reduced: frozenset[str]) -> list[str]:
    """Return the containers whose updates stay in place while the `reduced` symbols vary, and conflict in no others."""
    varying = reduced | State(nest.body).defines
    moving = {update.output.container for update in updates_in(nest.body) if update.output.symbols & varying}
    return [name for name, symbols in conflicts.items() if name not in moving and symbols <= reduced]


def with_accumulators(body: Body, containers: Collection[str], rewriter: GpuRewriter) -> tuple[Body, list[Accumulator]]:
    """Return the body with the containers' updates sent to accumulators, and those accumulators."""
    found: dict[tuple[Memlet, Resolution], Accumulator] = {}

    def collected(update: Tasklet, wcr: Resolution) -> Node:
        here, key = rewriter.at(update.line), (update.output, wcr)
        if key not in found:
            scalar = here.scalar("own", update.value.dtype)
            # An update that never ran may name an element that does not exist.
            (deliver,) = here.when(here.in_bounds(update.output), replace(update, value=here.read(scalar)))
            found[key] = Accumulator(scalar, wcr, here.store(scalar, identity(wcr, update.value.dtype)), deliver)
        return here.store(found[key].scalar, update.value, wcr)

    return _with_updates(body, containers, collected), list(found.values())


def with_atomics(body: Body, containers: Collection[str]) -> Body:
    """Return the body with atomic updates of the containers."""
    return _with_updates(body, containers, lambda old, wcr: Atomic(old.output, old.value, wcr, line=old.line))


def with_plain_updates(body: Body, containers: Collection[str]) -> Body:
    """Return the body with `x = x + y` for each update that is not atomic, and is known here not to conflict.

    Later, once the indices have been unravelled, that could no longer be proved.
    """

    def plain(update: Tasklet, _: Resolution) -> Node:
        return update if isinstance(update, Atomic) else replace(update, value=update.stored, wcr=None)

    return _with_updates(body, containers, plain)


def _with_updates(body: Body, containers: Collection[str], rewrite: Callable[[Tasklet, Resolution], Node]) -> Body:
    def visit(node: Tasklet) -> Body:
        return (rewrite(node, node.wcr) if node.wcr and node.output.container in containers else node,)

    return rewrite_kind(body, Tasklet, visit)
