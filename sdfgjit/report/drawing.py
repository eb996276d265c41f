"""An SDFG in Graphviz's language. Control flow nests as boxes; in a state, data flows down from ellipse to ellipse."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, groupby, pairwise

from sdfgjit.analysis.dependence import touched
from sdfgjit.analysis.propagation import Movement, propagate
from sdfgjit.analysis.uses import use_counts
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.printer import format_data, format_node, format_resolution
from sdfgjit.ir.sdfg import SDFG

# Graphviz takes minutes for more. The deepest scopes are then drawn closed.
_MOST_NODES = 300
_WIDTH, _MOST_ROWS = 48, 6
_DATAFLOW = (nodes.Tasklet, nodes.Map, nodes.StreamAccess, nodes.Concurrent, LibraryCall)
_CONTROL = {"color": "#3465a4", "penwidth": "1.6"}


def to_dot(sdfg: SDFG, classes: Mapping[SourceLine, str] | None = None) -> str:
    """The SDFG in Graphviz's language. `classes` gives the nodes of each source line a class in the SVG."""
    drawing = _Drawing(classes or {})
    for function in (sdfg, *sdfg.functions.values()):
        drawing.function(function)
    head = ["compound=true; nodesep=0.25; ranksep=0.3; labeljust=l"]
    sizes = {"graph": 11, "node": 11, "edge": 9}
    head += [f'{kind} [fontname="Helvetica", fontsize={size}]' for kind, size in sizes.items()]
    return "\n".join(["digraph sdfg {", *head, 'node [height=0.3, margin="0.08,0.03"]', *drawing.lines, "}", ""])


def _quoted(text: str) -> str:
    """The text as a string for Graphviz, which gives a meaning to backslashes and to HTML's entities."""
    shown = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)
    return '"' + shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'


def _wrapped(text: str) -> str:
    """The text as a label of a few short rows."""
    return "\n".join(textwrap.wrap(text[:1000], _WIDTH, max_lines=_MOST_ROWS, placeholder=" …"))


def _depth_to_show(body: Body) -> int:
    """The number of levels of scopes that can be drawn open within `_MOST_NODES`."""
    depth, shown, level = 0, 0, list(body)
    while level and shown + len(level) <= _MOST_NODES:
        depth, shown = depth + 1, shown + len(level)
        level = [inner for node in level for nested in node.bodies for inner in nested]
    return max(depth - 1, 0) if level else depth


def _drawn(node: Node) -> Body:
    """The nodes that are drawn for one. States are formed anew, and access nodes stand for the allocations."""
    if isinstance(node, (nodes.Alloc, nodes.Free)) or (isinstance(node, nodes.Branch) and not any(node.bodies)):
        return ()
    return node.body if isinstance(node, nodes.State) else (node,)


class _Drawing:
    """Collects the `lines` of a drawing. Its methods return the names of the vertices that they add."""

    def __init__(self, classes: Mapping[SourceLine, str]) -> None:
        self.lines: list[str] = []
        self._classes, self._numbers = classes, count()
        self._data: Mapping[str, Data] = {}
        self._uses: Counter[str] = Counter()
        self._streams: dict[str, str] = {}

    def function(self, sdfg: SDFG) -> None:
        self._data, body = sdfg.data, rewrite_nodes(sdfg.body, _drawn)
        self._uses = use_counts(sdfg.prologue + body)
        with self._cluster(_wrapped(sdfg.signature), color="#888a85"):
            self._sequence(body, _depth_to_show(body))

    def _attributes(self, attributes: Mapping[str, str]) -> str:
        return ", ".join(f"{name}={_quoted(value)}" for name, value in attributes.items())

    def _vertex(self, label: str, line: SourceLine | None = None, **attributes: str) -> str:
        name = f"n{next(self._numbers)}"
        extra = {"class": self._classes[line]} if line and line in self._classes else {}
        usual = {"label": label, "tooltip": label or " ", "style": "filled", "fillcolor": "white"}
        self.lines.append(f"{name} [{self._attributes(usual | attributes | extra)}]")
        return name

    def _edge(self, source: str, target: str, **attributes: str) -> None:
        self.lines.append(f"{source} -> {target} [{self._attributes(attributes)}]")

    @contextmanager
    def _cluster(self, label: str, **attributes: str) -> Iterator[str]:
        """A box around all that is drawn within the block. Yields its name."""
        name = f"cluster{next(self._numbers)}"
        own = {"label": label, "tooltip": label or " ", "style": "rounded", **attributes}
        self.lines.append(f"subgraph {name} {{ graph [{self._attributes(own)}]")
        yield name
        self.lines.append("}")

    # Control flow

    def _sequence(self, body: Body, depth: int) -> tuple[str, str] | None:
        """Draw a body as a chain of states and control flow. Returns its first and last vertex, unless it is empty."""
        parts: list[tuple[str, str, str]] = []
        runs = groupby(body, lambda node: "state" if isinstance(node, _DATAFLOW) else node if node.bodies else "note")
        for kind, run in runs:
            if isinstance(kind, Node):
                parts.append(self._control(kind, depth))
            elif kind == "state":
                with self._cluster("", style="filled,rounded", fillcolor="#e8f0fb", color="#a9c1e3") as cluster:
                    drawn = self._dataflow(tuple(run), depth, None)
                parts.append((drawn[0], drawn[-1], cluster))
            else:
                vertex = self._notes(list(run))
                parts.append((vertex, vertex, ""))
        for (_, last, before), (first, _, after) in pairwise(parts):
            self._edge(last, first, ltail=before, lhead=after, minlen="2" if before or after else "1", **_CONTROL)
        return (parts[0][0], parts[-1][1]) if parts else None

    def _control(self, node: Node, depth: int) -> tuple[str, str, str]:
        """Draw a loop, a branch or a block. Returns its first and last vertex, and its box."""
        if not depth:
            vertex = self._closed(node)
            return vertex, vertex, ""
        with self._cluster("", color="#3465a4") as cluster:
            shape = "diamond" if isinstance(node, nodes.Branch) and len(format_node(node)) < 24 else "box"
            head = last = self._vertex(_wrapped(format_node(node)), node.line, shape=shape, fillcolor="#cfdff5")
            for label, body in zip(("yes", "no") if len(node.bodies) > 1 else ("",), node.bodies, strict=True):
                if ends := self._sequence(body, depth - 1):
                    self._edge(head, ends[0], label=label, **_CONTROL)
                    last = ends[1]
        return head, last, cluster

    def _notes(self, run: list[Node]) -> str:
        """Draw a run of nodes that move no data as one note."""
        rows = [textwrap.shorten(format_node(node)[:400], 64, placeholder=" …") for node in run]
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS:] = [f"and {len(rows) - _MOST_ROWS} more"]
        text = "\n".join(rows)
        return self._vertex(text, run[0].line, shape="note", fontsize="9", fillcolor="#f6f6f4", color="#babdb6")

    def _closed(self, node: Node) -> str:
        """Draw a scope as one vertex, without its body."""
        label = f"{_wrapped(format_node(node))}\n({len(list(walk([node]))) - 1} nodes)"
        return self._vertex(label, node.line, shape="box3d", fillcolor="#fdf3dc")

    # Dataflow

    def _dataflow(
        self, body: Body, depth: int, entry: str | None, exported: Iterable[str] = (), closing: str = ""
    ) -> list[str]:
        """Draw dataflow nodes, with an access node for each version of a container. Returns the vertices in order.

        Inside a scope, reads come from its `entry`, and the last writes to what is `exported` go to its `closing`.
        """
        versions: dict[str, str] = {}
        drawn: list[str] = []
        last_writers = {name: node for node in body for name in node.writes}
        later = [touched(body[k + 1 :]) for k in range(len(body))] if entry else []
        position = -1
        for is_note, group in groupby(body, lambda node: not node.bodies and not isinstance(node, _DATAFLOW)):
            run = list(group)
            for node in [nodes.State(tuple(run))] if is_note else run:
                position += len(run) if is_note else 1
                first, last = (self._notes(run),) * 2 if is_note else self._unit(node, depth)
                reads = self._movements(node, is_write=False)
                for name, movement in reads.items():
                    if name not in versions and not entry:
                        drawn.append(versions.setdefault(name, self._access(name)))
                    self._flow(versions.get(name) or entry or "", first, movement)
                if entry and not reads:
                    self._edge(entry, first, style="dotted", arrowhead="none")
                drawn += [first, last]
                writes = self._movements(node, is_write=True)
                for name in sorted(writes.keys() & versions.keys() - reads.keys()):
                    self._edge(versions[name], first, style="dotted")  # It comes after the last write.
                for name, movement in writes.items():
                    leaves = name in exported and last_writers[name] in run
                    if leaves and name not in later[position]:
                        self._flow(last, closing, movement)
                        continue
                    versions[name] = self._access(name)
                    drawn.append(versions[name])
                    self._flow(last, versions[name], movement)
                    if leaves:
                        self._flow(versions[name], closing, movement)
                if entry and not writes:
                    self._edge(last, closing, style="dotted", arrowhead="none")
        return drawn

    def _unit(self, node: Node, depth: int) -> tuple[str, str]:
        """Draw one dataflow node. Returns the vertex that its inputs go to, and the one that its outputs come from."""
        label = _wrapped(format_node(node))
        if not node.bodies:
            shape = "folder" if isinstance(node, LibraryCall) else "octagon" if len(label) < 24 else "box"
            vertex = self._vertex(label, node.line, shape=shape)
            if isinstance(node, nodes.StreamAccess):
                stream = self._streams.get(node.stream) or self._vertex(node.stream, shape="ellipse", style="dashed")
                self._streams[node.stream] = stream
                source, target = (vertex, stream) if isinstance(node, nodes.Push) else (stream, vertex)
                self._edge(source, target, style="dashed", constraint="false")
            return vertex, vertex
        if not depth:
            vertex = self._closed(node)
            return vertex, vertex
        is_map = isinstance(node, nodes.Map)
        colour = ("#c6e8b8" if getattr(node, "parallel", False) else "#fde9b5") if is_map else "#cfdff5"
        top, bottom = "trapezium" if is_map and len(label) < 32 else "box", "invtrapezium" if is_map else "box"
        entry = self._vertex(label, node.line, shape=top, fillcolor=colour)
        closing = self._vertex("", node.line, shape=bottom, fillcolor=colour, height="0.15")
        for body in node.bodies:
            self._dataflow(body, depth - 1, entry, node.writes - self._hidden(node), closing)
        return entry, closing

    def _hidden(self, node: Node) -> frozenset[str]:
        """The containers that nothing outside a scope uses."""
        inside = use_counts((node,))
        own = (name for name in inside if inside[name] == self._uses[name] and self._data[name].transient)
        return frozenset(own if node.bodies else ()) | {nodes.PYTHON}

    def _movements(self, node: Node, is_write: bool) -> dict[str, Movement]:
        """The reads or the writes that cross a node's border."""
        hidden = frozenset({nodes.PYTHON}) if isinstance(node, nodes.State) else self._hidden(node)
        return {name: each for name, each in propagate(node, self._data, is_write).items() if name not in hidden}

    def _access(self, name: str) -> str:
        """Draw an access node."""
        data = self._data[name]
        border, tooltip = "1" if data.transient else "2.2", f"{name}: {format_data(data)}"[:1000]
        return self._vertex(_wrapped(name), shape="ellipse", penwidth=border, tooltip=tooltip)

    def _flow(self, source: str, target: str, movement: Movement) -> None:
        """Draw a memlet, as an edge with its subset."""
        box = movement.memlet
        subset = ", ".join(str(start) if stop is start + 1 else f"{start}:{stop}" for start, stop in box.spans)
        text = f"{box.container}[{subset}]" if subset else ""
        label = textwrap.shorten(text[:400], 36, placeholder=" …]") if len(text) > 36 else text
        label += f" <{format_resolution(movement.wcr)[:24]}>" if movement.wcr else ""
        tooltip = f"{text or box.container}; volume {movement.volume}{', dynamic' if movement.dynamic else ''}"[:1000]
        style = "dashed" if movement.wcr else "solid"
        self._edge(source, target, label=f" {label}", tooltip=tooltip, labeltooltip=tooltip, style=style)
