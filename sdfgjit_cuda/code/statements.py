"""Prints a kernel's body as CUDA C++. It makes no decisions: schedules and storage are in the SDFG."""

from collections.abc import Callable, Mapping

from sdfgjit.cxx import statements as cxx
from sdfgjit.cxx.expressions import type_name
from sdfgjit.cxx.values import array_declaration, bare
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data
from sdfgjit.ir.devices import NativeTasklet
from sdfgjit_cuda.code.values import Values
from sdfgjit_cuda.nodes import SHARED, Atomic, Barrier, Combine, Scan, Spread, Unrolled

# Gives the number by which a kernel reports a failure.
Site = Callable[[nodes.Check | nodes.Raise], int]


class Statements(cxx.Statements):
    """A printer of one kernel's body.

    A kernel cannot raise. A check that fails writes its number, which `site` gives, and its values to the call's state,
    and the host raises when it next looks there.
    """

    values: Values

    def __init__(self, data: Mapping[str, Data], site: Site, fastmath: bool) -> None:
        super().__init__()
        self._data, self._site = data, site
        self.values = Values(data, self.emit, fastmath)
        self._on_failure = "return;"  # The statement that follows a failure.

    def _node(self, node: nodes.Node) -> None:
        values = self.values
        match node:
            case Atomic(wcr=wcr) if wcr:
                operands = f"&{values.element(node.output)}, {bare(values.expr(node.value))}"
                if wcr == "add":
                    self.emit(f"sj::atomic_add({operands});")
                else:
                    self.emit(f"sj::atomic({operands}, {values.function(wcr, node.value.dtype)});")
            case nodes.Check():
                with self.scope(f"if (!{values.expr(node.condition)})"):
                    self._fail(node)
            case nodes.Raise():
                self._fail(node)
            case Spread():
                self._spread(node)
            case Unrolled():
                self.emit("#pragma unroll")
                super()._node(node)
            case nodes.Alloc():
                space = "__shared__ " if node.data.location == SHARED else ""
                self.emit(f"{space}{array_declaration(values.name(node.container), node.data)};")
            case Barrier():
                self.emit("group.barrier();")
            case Combine():
                scalar, dtype = values.element(node.scalar), self._data[node.scalar.container].dtype
                call = f"scan({values.element(node.carry)}, " if isinstance(node, Scan) else "combine("
                self.emit(f"{scalar} = group.{call}{scalar}, {values.function(node.wcr, dtype)});")
            case NativeTasklet():
                self._native(node)
            case _:
                super()._node(node)

    def _fail(self, node: nodes.Check | nodes.Raise) -> None:
        values = "".join(f", {bare(self.values.expr(each))}" for each in node.failure.values)
        self.emit(f"sj::fail(state, launch, {self._site(node)}{values});")
        self.emit(self._on_failure)

    def _spread(self, node: Spread) -> None:
        start, stop, step = (bare(self.values.index(each)) for each in (node.start, node.stop, node.step))
        if node.unroll > 1:
            head = f"sj::spread<{node.unroll}>({start}, {stop}, {step}, [&](long long {self.values.name(node.symbol)})"
            with self.scope(head, ");"):
                self.body(node.body)
        elif node.raises:
            self._failing(node, step)
        else:
            self._nested(self._head(node, step), node.body)

    def _failing(self, node: Spread, step: str) -> None:
        """Print a spread that may fail. That ends only one iteration, since the thread's others may be earlier ones."""
        end, outer = self._label(), self._on_failure
        self._on_failure = f"goto {end};"
        with self.scope():
            if node.is_joined:
                self.emit(f"bool at_{end} = false;")
            with self.scope(self._head(node, step)):
                self._nested("", node.body)
                self.emit("continue;")
                self.emit(f"{end}: at_{end} = true;" if node.is_joined else f"{end}: group.barrier();")
            if node.is_joined:
                # The lanes leave together, or the rest would go on with what the failed one has not stored.
                self.emit(f"if (group.any(at_{end})) {outer}")
        self._on_failure = outer

    def _native(self, node: NativeTasklet) -> None:
        """Print a user's code as a lambda of views. Its names for them hide ours only once all the views are made."""
        views = []
        for position, memlet in enumerate(node.operands):
            data = self._data[memlet.container]
            kind = ("const " if position < node.first_output else "") + type_name(data.dtype)
            shape = ", ".join(map(self.values.index, memlet.shape))
            strides = ", ".join(map(self.values.index, memlet.strides(data.strides)))
            first = self.values.element(memlet.first())
            views.append(f"sj::view<{kind}, {len(memlet.shape)}>{{&{first}, {{{shape}}}, {{{strides}}}}}")
        parameters = ", ".join(["const int lane", *(f"const auto {name}" for name in node.names)])
        with self.scope(f"[]({parameters})", f"({', '.join(['group.lane', *views])});"):
            self.lines += node.source.code.strip("\n").splitlines()
