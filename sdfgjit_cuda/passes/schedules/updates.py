"""The two ways to resolve conflicting updates: a register that collects them, or an atomic operation."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import TRUE, Expr, Read, constant
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Node, State, Tasklet
from sdfgjit.ir.resolution import Resolution, combined, neutral
from sdfgjit_cuda.nodes import Atomic
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import Conflicts, Nest


@dataclass(frozen=True)
class Accumulator:
    scalar: Memlet
    update: Tasklet  # One of those that it collects.
    wcr: Resolution

    @property
    def value(self) -> Expr:
        return Read(self.update.value.dtype, self.scalar)

    @property
    def clear(self) -> Tasklet:
        return Tasklet(self.scalar, identity(self.wcr, self.value.dtype), line=self.update.line)

    def collect(self, value: Expr) -> Tasklet:
        return Tasklet(self.scalar, value, self.wcr, line=self.update.line)

    def deliver(self, context: Context) -> Node:
        """An update that never ran may name an element that does not exist."""
        store, condition = replace(self.update, value=self.value), context.exist([self.update.output])
        return store if condition is TRUE else Branch(condition, (store,), line=store.line)


def identity(wcr: Resolution, dtype: DType) -> Expr:
    """Adding 0.0 would turn a -0.0 that nothing updates into 0.0."""
    return constant(-dtype.type(0), dtype) if wcr == "add" and dtype.kind in "fc" else neutral(wcr, dtype)


def collectable(nest: Nest, conflicts: Conflicts, reduced: frozenset[str]) -> list[str]:
    """The containers whose updates stay in place while the `reduced` symbols vary, and conflict in no other way."""
    varying = reduced | State(nest.body).defines
    moving = {each.output.container for each in updates_in(nest.body) if each.output.symbols & varying}
    return [name for name, symbols in conflicts.items() if name not in moving and symbols <= reduced]


def with_accumulators(body: Body, containers: Collection[str], context: Context) -> tuple[Body, list[Accumulator]]:
    found: dict[tuple[Memlet, Resolution], Accumulator] = {}

    def rewrite(node: Node) -> Iterable[Node]:
        if not (isinstance(node, Tasklet) and node.wcr and node.output.container in containers):
            return (node,)
        if (key := (node.output, node.wcr)) not in found:
            found[key] = Accumulator(context.scalar("own", node.value.dtype), node, node.wcr)
        return (replace(found[key].collect(node.value), line=node.line),)

    return rewrite_nodes(body, rewrite), list(found.values())


def with_atomics(body: Body, containers: Collection[str]) -> Body:
    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Tasklet) and node.wcr and node.output.container in containers:
            return (Atomic(node.output, node.value, node.wcr, line=node.line),)
        return (node,)

    return rewrite_nodes(body, rewrite)


def with_plain_updates(body: Body, containers: Collection[str]) -> Body:
    """For updates that are known not to conflict, before that is obscured."""

    def rewrite(node: Node) -> Iterable[Node]:
        if type(node) is Tasklet and node.wcr and node.output.container in containers:
            return (replace(node, value=combined(node.wcr, Read(node.value.dtype, node.output), node.value), wcr=None),)
        return (node,)

    return rewrite_nodes(body, rewrite)


def updates_in(body: Body) -> list[Tasklet]:
    return [node for node in walk(body) if isinstance(node, Tasklet) and node.wcr]
