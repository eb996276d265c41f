"""Prints the nodes that all targets share as C++ statements."""

from collections.abc import Iterator
from contextlib import contextmanager

from sdfgjit.cxx.values import Values, bare
from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir import nodes


class Statements:
    """A printer of bodies, which collects indented `lines`. A target overrides `_node` to print its own nodes."""

    values: Values

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth, self._label_count = 0, 0
        self._labels: dict[str, str] = {}

    def emit(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    @contextmanager
    def scope(self, head: str = "", tail: str = "") -> Iterator[None]:
        """Put the lines that are emitted meanwhile in braces, between `head` and `tail`."""
        self.emit(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}" + tail)

    def body(self, body: nodes.Body) -> None:
        for node in body:
            self._node(node)

    def _node(self, node: nodes.Node) -> None:
        values = self.values
        match node:
            case nodes.Tasklet():
                self.emit(f"{values.target(node.output)} = {bare(values.expr(node.stored))};")
            case nodes.Assign():
                self.emit(f"const long long {values.name(node.symbol)} = {bare(values.expr(node.value))};")
            case nodes.Counted():
                self._nested(self._head(node), node.body)
            case nodes.While():
                self._nested("for (;;)", node.body)
            case nodes.Branch():
                self._nested(f"if ({bare(values.expr(node.condition))})", node.then)
                if node.otherwise:
                    self._nested("else", node.otherwise)
            case nodes.Block():
                end = self._labels[node.label] = self._label()
                self._nested("", node.body)
                self.emit(f"{end}:;")
            case nodes.Break():
                self.emit(f"goto {self._labels[node.label]};")
            case _:
                raise InvalidSDFG(f"a kernel cannot hold a {type(node).__name__}")

    def _nested(self, head: str, body: nodes.Body) -> None:
        with self.scope(head):
            self.body(body)

    def _label(self) -> str:
        """Return a new label for a `goto`."""
        self._label_count += 1
        return f"end{self._label_count}"

    def _head(self, node: nodes.Counted, step: str = "1") -> str:
        """Return the `for (...)` of a loop or a map."""
        name = self.values.name(node.symbol)
        start, stop = map(self.values.index, (node.start, node.stop))
        return f"for (long long {name} = {bare(start)}; {name} < {stop}; {name} += {bare(step)})"
