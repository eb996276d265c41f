"""The state that a GPU pass keeps while it rewrites one SDFG."""

from collections.abc import Callable, Iterable

from sdfgjit.analysis.accesses import Access, accesses_in
from sdfgjit.analysis.dependence import private_to, touched
from sdfgjit.analysis.uses import read_counts
from sdfgjit.ir.bodies import rewrite_outermost, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.nodes import PYTHON, Alloc, Assign, Body, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.rewriter import Rewriter
from sdfgjit.passes.primitives.scopes import private_copy


class GpuRewriter(Rewriter):
    """A maker of nodes, with the analyses of the SDFG as the pass has found it."""

    def __init__(self, context: PassContext) -> None:
        super().__init__(context.names, context.data)
        self.context, self.dependences = context, context.dependences
        self._alias_classes = context.aliases.classes()
        # The number of reads of each container. A part of the SDFG that has them all may treat it as its own.
        self.reads = read_counts(context.sdfg.body)

    def apply(self, rewrite: Callable[[Node], Body | None]) -> SDFG:
        """Return the SDFG with `rewrite` applied from the outside in, as `rewrite_outermost` does for a body."""
        return self.context.sdfg.with_body(self.rewrite_outermost(self.context.sdfg.body, rewrite))

    def rewrite_outermost(self, body: Body, rewrite: Callable[[Node], Body | None]) -> Body:
        """Return the body with each node replaced by what `rewrite` gives for it.

        Where that gives None or raises `Refused`, the node stays and the search goes on inside it.
        """

        def attempted(node: Node) -> Body | None:
            with self.context.attempt(node):
                return rewrite(node)
            return None

        return rewrite_outermost(body, attempted)

    def declare(self, body: Body) -> None:
        """Add to `data` the containers of a body that was not made by this rewriter."""
        for node in walk(body):
            if isinstance(node, Alloc):
                self.data[node.container] = node.data
            elif isinstance(node, Tasklet):
                self.data.setdefault(node.output.container, Scalar(node.value.dtype))

    def copy(self, body: Body) -> Body:
        """Return the body with symbols of its own, and its own copy of what it allocates or assigns."""
        body = private_copy(body, {}, self.private(body), self.names)
        self.declare(body)
        return body

    def scalars(self, containers: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(self.is_scalar, containers))

    def private(self, body: Body) -> frozenset[str]:
        """Return the containers of which each iteration of a map with this body has its own."""
        return private_to(body, self.scalars(touched(body)))

    def memory(self, containers: Iterable[str]) -> frozenset[str]:
        """Return the arrays among the containers, under one name for those that may overlap."""
        arrays = (name for name in containers if not self.is_scalar(name) and name != PYTHON)
        return frozenset(self._alias_classes.get(name, name) for name in arrays)

    def array_accesses(self, body: Body) -> list[Access]:
        return [access for access in accesses_in(body) if not self.is_scalar(access.memlet.container)]

    def is_value(self, node: Node) -> bool:
        """Whether the node only gives a symbol or a scalar its value."""
        sets_scalar = isinstance(node, Tasklet) and not node.wcr and self.is_scalar(node.output.container)
        return sets_scalar or isinstance(node, Assign)
