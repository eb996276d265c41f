"""The context of a pass: its SDFG, the machine model, the options, cached analyses, and a place for remarks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.analysis.uses import Uses
from sdfgjit.errors import Refused, SourceLine
from sdfgjit.ir.bodies import N, holds, rewrite_kind
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.primitives.rewriter import Rewriter
from sdfgjit.passes.primitives.scopes import Outside, addressed, outside_of, rewrite_scopes, with_outsides


class Remark(NamedTuple):
    """What a pass says about a node: why it has refused to rewrite it, or else what it has done with it."""

    node: Node
    text: str
    is_refusal: bool


class _Attempt(NamedTuple):
    """The context manager of `PassContext.attempt`."""

    context: PassContext
    node: Node

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Refused):
            self.context.refuse(self.node, str(error))
        return isinstance(error, Refused)


class PassContext:
    """All that a pass is given. A pass is a function from its context to the rewritten SDFG.

    The analyses describe `sdfg` and are computed on first use. Passes that change nothing share them.
    """

    def __init__(self, sdfg: SDFG, machine: MachineModel, fastmath: bool = False) -> None:
        self.sdfg, self.names = sdfg, sdfg.names
        self.machine, self.fastmath = machine, fastmath
        self.remarks: list[Remark] = []
        self._uses: dict[int, Uses] = {}

    def at(self, sdfg: SDFG) -> PassContext:
        """The context for a later version of the SDFG. Its remarks go to the same list."""
        if sdfg is self.sdfg:
            return self
        later = PassContext(sdfg, self.machine, self.fastmath)
        later.remarks = self.remarks
        return later

    def rewriter(self, line: SourceLine | None) -> Rewriter:
        """A maker of new symbols, containers and nodes, which come from this source line."""
        return Rewriter(self.names, self.data, line)

    # Analyses

    @cached_property
    def data(self) -> Mapping[str, Data]:
        """The descriptor of every container."""
        return self.sdfg.data

    @cached_property
    def dependences(self) -> Dependences:
        """The dependence queries, on which every legality test rests."""
        return Dependences(self.sdfg)

    @property
    def aliases(self) -> Aliases:
        return self.dependences.aliases

    @cached_property
    def addressed(self) -> frozenset[str]:
        """The containers that must exist in memory as they are: returned, bound, or passed to a library or Python."""
        return addressed(self.sdfg.body)

    @cached_property
    def scalars(self) -> frozenset[str]:
        """The names of the containers that are single values, without an address."""
        return frozenset(name for name, data in self.data.items() if isinstance(data, Scalar))

    def uses(self, body: Body) -> Uses:
        """The users of each container among the nodes of a body."""
        if id(body) not in self._uses:  # Hashing a long body would take long. The entry keeps it alive.
            self._uses[id(body)] = Uses(body)
        return self._uses[id(body)]

    def private_to(self, body: Body) -> frozenset[str]:
        """The containers that each iteration of a map with this body has for itself."""
        return private_to(body, self.scalars)

    # Remarks

    def refuse(self, node: Node, reason: str) -> None:
        """Record why the node stays as it is."""
        self.remarks.append(Remark(node, reason, True))

    def note(self, node: Node, outcome: str) -> None:
        """Record what has become of the node."""
        self.remarks.append(Remark(node, outcome, False))

    def attempt(self, node: Node) -> _Attempt:
        """A block that tries to rewrite the node. `Refused` ends the block, and its reason is recorded."""
        return _Attempt(self, node)

    # Traversals. Each works from the innermost nodes outwards, and returns the new SDFG.

    def rewrite_nodes(self, kind: type[N], rule: Callable[[N], Iterable[Node]]) -> SDFG:
        """Replace each node of a kind by what the rule returns. Where the rule raises `Refused`, the node stays."""
        return self.sdfg.with_body(rewrite_kind(self.sdfg.body, kind, partial(self.attempted, rule)))

    def rewrite_scopes(self, kind: type[N], rule: Callable[[N, Outside], Iterable[Node]]) -> SDFG:
        """Like `rewrite_nodes`, for nodes with a body. The rule also gets the containers used outside the node."""
        on_scope = partial(self.attempted, rule)
        return self.sdfg.with_body(rewrite_scopes(self.sdfg.body, outside_of(self.sdfg), kind, on_scope))

    def rewrite_bodies(self, rule: Callable[[Body, Outside], Iterable[Node]], holding: type[Node] = Node) -> SDFG:
        """Replace each body by what the rule returns. The rule also gets the containers used outside the body.

        A body that has no node of the kind `holding`, at any depth, stays as it is.
        """

        def visit(body: Body, outside: Outside) -> Body:
            if not holds(body, holding):
                return body
            inner = tuple([inside(node, around) for node, _, around in with_outsides(body, outside, holding)])
            return tuple(rule(body if inner == body else inner, outside))

        def inside(node: Node, outside: Outside) -> Node:
            return node.with_bodies(partial(visit, outside=outside)) if node.BODIES and node.contains(holding) else node

        return self.sdfg.with_body(visit(self.sdfg.body, outside_of(self.sdfg)))

    def attempted(self, rule: Callable[..., Iterable[Node]], node: Node, *more: object) -> Body:
        """The nodes that `rule(node, *more)` returns. If it raises `Refused`, the node stays and that is recorded."""
        try:
            return tuple(rule(node, *more))
        except Refused as refused:
            self.refuse(node, str(refused))
            return (node,)
