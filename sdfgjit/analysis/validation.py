"""The validator: scoping, types, and maps whose iterations plainly race."""

from collections.abc import Container
from functools import cached_property

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir import nodes, operations
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import BOOL, INT64, Expr, Operation, Read
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.printer import format_node
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.ir.summation import summand_of

DATAFLOW = (nodes.Tasklet, nodes.Map, nodes.Check, LibraryCall)


def validate(sdfg: SDFG, functions: Container[str] | None = None) -> None:
    """Raise `InvalidSDFG`, naming the node, at the first broken rule. With `functions`, calls are checked too."""
    defined = nodes.State(sdfg.prologue).defines.union(sdfg.parameters)
    for name, data in {**sdfg.arguments, **sdfg.streams}.items():
        if unknown := data.symbols - defined:
            raise InvalidSDFG(f"the symbol {min(unknown)}, in the size of {name}, is not defined")
    for node in find(nodes.NestedSDFG, sdfg.body):
        if functions is not None and node.callee not in functions:
            raise InvalidSDFG(f"the function {node.callee} is not defined")
    _Validator(sdfg).body(sdfg.prologue + sdfg.body, {THREADS, *sdfg.parameters, *sdfg.external})


class _Validator:
    """Checks each node against the names that are known where it stands."""

    def __init__(self, sdfg: SDFG) -> None:
        self.sdfg, self.data = sdfg, sdfg.data
        self.scalars = {name for name, data in self.data.items() if isinstance(data, Scalar)}
        # A reference that carries a value out of a branch or loop is bound in there.
        self.carriers = {node.container for node in find(nodes.Bind, sdfg.body)}
        self.carriers.update(*(node.writes for node in find(nodes.Invocation, sdfg.body)))

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences(self.sdfg)

    def body(self, body: nodes.Body, known: set[str]) -> None:
        """Raise at the first fault in a body. `known` has the symbols, containers and labels around it."""
        own: set[str] = set()

        def declare(name: str) -> None:
            if name not in known:
                own.add(name)
                known.add(name)

        for node in body:
            if isinstance(node, (nodes.Alloc, nodes.Bind)):
                declare(node.container)
            if fault := self._fault(node, known):
                raise InvalidSDFG(f"{fault}, in `{format_node(node)}`" + (f" from {node.line}" if node.line else ""))
            if isinstance(node, nodes.Assign):
                declare(node.symbol)
            elif node.bodies:
                self._scope(node, known)
        known -= own

    def _scope(self, node: nodes.Node, known: set[str]) -> None:
        """Raise at the first fault in the node's bodies, in which its symbol or label is known too."""
        own = {node.symbol} if isinstance(node, nodes.Counted) else set()
        if isinstance(node, nodes.Block) and node.label not in known:
            own.add(node.label)
        known |= own
        for nested in node.bodies:
            self.body(nested, known)
        known -= own

    def _fault(self, node: nodes.Node, known: set[str]) -> str | None:
        """The first rule that the node itself breaks, in words, or None."""
        for part in node.parts:
            if unknown := part.symbols - known:
                return f"the symbol {min(unknown)} is not defined"
            if isinstance(part, Expr) and (fault := self._expression_fault(part)):
                return fault
        if not isinstance(node, nodes.Free):
            for memlet in node.inputs + node.outputs:
                if fault := self._memlet_fault(memlet, known):
                    return fault
        match node:
            case nodes.Counted() | nodes.Assign() if node.symbol in known:
                return f"the symbol {node.symbol} is defined again within its scope"
            case nodes.Tasklet() if node.output.shape:
                return "a tasklet stores one element"
            case nodes.Tasklet() if node.value.dtype != self.data[node.output.container].dtype:
                return f"a {node.value.dtype} is stored into {self.data[node.output.container].dtype}"
            case nodes.Tasklet(wcr=str()) if node.wcr not in operations.REDUCTIONS:
                return f"{node.wcr} does not resolve write conflicts"
            case nodes.Assign() if node.value.dtype != INT64:
                return "a symbol is an int64"
            case nodes.Check() | nodes.Branch() if node.condition.dtype != BOOL:
                return "a condition is a bool"
            case nodes.Break() if node.label not in known:
                return f"no block {node.label} encloses this"
            case nodes.State() if not all(isinstance(member, DATAFLOW) for member in node.body):
                return "a state holds only dataflow nodes"
            case nodes.Bind() if node.source.container in self.scalars:
                return "a scalar has no address"
            case nodes.StreamAccess() if node.stream not in self.sdfg.streams:
                return f"the stream {node.stream} is not declared"
            case nodes.Push() if node.value.dtype != self.sdfg.streams[node.stream].dtype:
                return f"a {node.value.dtype} is pushed to a stream of another dtype"
            case nodes.Concurrent() if node.open_labels or len(node.processes) < len(node.body):
                return "only processes run concurrently, and nothing jumps out of one"
            case nodes.Map():
                return self._map_fault(node)
        return None

    def _expression_fault(self, expr: Expr) -> str | None:
        for part in expr.walk():
            if isinstance(part, Operation) and part.name not in operations.OPERATIONS and not summand_of(part):
                return f"the operation {part.name} is unknown"
            if isinstance(part, Read) and (data := self.data.get(part.memlet.container)):
                if part.dtype != data.dtype or part.memlet.shape:
                    return f"{part.memlet} is not one {part.dtype}"
        return None

    def _memlet_fault(self, memlet: Memlet, known: set[str]) -> str | None:
        name = memlet.container
        if name not in self.data or (name not in known and name not in self.scalars and name not in self.carriers):
            return f"the container {name} is not allocated"
        if len(memlet.subset) != len(self.data[name].shape):
            return f"{memlet} does not have {len(self.data[name].shape)} dimensions"
        for index, extent in zip(memlet.subset, self.data[name].shape, strict=True):
            if index.terms == extent.terms and index.offset > extent.offset:
                return f"{memlet} is out of range"
        return None

    def _map_fault(self, node: nodes.Map) -> str | None:
        """A fault of a map's own: a jump, a binding, or a store that all iterations make to one element."""
        if node.jumps or node.contains(nodes.Bind):
            return "a map can neither be left early nor bind a reference"
        if is_short(node.extent, 1):
            return None
        private = private_to(node.body, self.scalars)
        for access in accesses_in(node.body):
            is_plain_store = access.is_write and not (access.wcr or access.dynamic)
            if is_plain_store and access.memlet.container not in private and node.defines.isdisjoint(access.symbols):
                # The ranges inside may be empty whenever the map has a second iteration.
                if self.dependences.carries([node], node.body, private):
                    return f"all iterations write {access.memlet}"
        return None
