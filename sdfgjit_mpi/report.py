"""The text of `explain()`: what is split, what is replicated and why, and the bytes that all ranks send together."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy

from sdfgjit.analysis.volumes import repeated
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.library import LibraryCall, is_library_choice
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.symbolic import symbol, to_sympy
from sdfgjit.passes.manager import PassRun
from sdfgjit.passes.primitives.exits import is_fallback
from sdfgjit.report.notes import Notes, by_line, refusals
from sdfgjit_mpi.passes.distribution import Distribution
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.messages import Message
from sdfgjit_mpi.passes.spans import Span

# The number of ranks.
P = symbol("P")


def describe(optimized: SDFG, runs: Sequence[PassRun], distribution: Distribution | None) -> str:
    """Return the report. In the traffic, both arms of a branch count, and a `while` loop makes `trips` trips."""
    heading = f"{optimized.signature} is compiled for P ranks."
    if distribution is None:
        return f"{heading} It is not distributed, since it has its own communication, native state or schedule."
    walker = _Walker(distribution, runs)
    sent = list(walker.traffic(distribution.sdfg.body))
    notes = [*walker.work(distribution.serial.body)]
    notes += ((line, f"{text}: {sympy.factor(count)} bytes") for line, text, count in sent)
    general = dict.fromkeys(f"    {note}" for line, note in notes if not line)
    total = sympy.factor(sympy.Add(*(count for _, _, count in sent)))
    return "\n".join([heading, *general, *by_line(notes), f"Bytes sent by all ranks together: at most {total}"])


class _Walker:
    """A walk over the usual paths of a program, without the arms for a failed check or for tiny operands."""

    def __init__(self, distribution: Distribution, runs: Sequence[PassRun]) -> None:
        self._distribution, self._sequential = distribution, refusals(runs, {"LoopToMap": " ({})"})
        own = [remark for run in runs if run.name in ("CheckDeferral", "Distribution") for remark in run.remarks]
        self._remarks = {remark.node: remark for remark in reversed(own)}  # The first on a node is the most telling.
        # Distribution has rebuilt the branches, so they are known by their conditions.
        self._rare = {node.condition for node in self._remarks if isinstance(node, nodes.Branch)}
        branches = (node for node in walk(distribution.serial.body) if isinstance(node, nodes.Branch))
        self._calls_library = {node.condition for node in branches if is_library_choice(node)}

    def work(self, body: nodes.Body) -> Notes:
        """Yield what becomes of each map, library call, loop and callback of the serial program."""
        for node in body:
            if isinstance(node, (nodes.Map, LibraryCall)):
                _, text, is_refusal = self._remarks[node]
                lines = (each.line for each in walk((node,)) if isinstance(each, (nodes.Tasklet, LibraryCall)))
                yield from ((line, f"runs replicated: {text}" if is_refusal else text) for line in lines)
            elif isinstance(node, (nodes.Loop, nodes.While)) and not node.contains(nodes.Map, LibraryCall):
                detail = "".join(self._sequential(node)[-1:])  # The last attempt has seen the code as it runs.
                yield node.line, f"runs replicated: its trips depend on each other{detail}"
            elif isinstance(node, nodes.Callback) and node.name:
                yield node.line, f"calls {node.name} in Python, on every rank"
            else:
                yield from self.work(self._usual_nodes(node))

    def traffic(self, body: nodes.Body) -> Iterator[tuple[SourceLine | None, str, Any]]:
        """Yield each message of the distributed program: its line, what it does, and its bytes over the whole call."""
        for node in body:
            # The loop of a product's broadcasts is described as a whole.
            if message := self._distribution.messages.described.get(node):
                yield node.line, *_bytes(message, self._distribution.layouts)
            else:
                inside = self.traffic(self._usual_nodes(node))
                yield from ((line, text, repeated(count, node)) for line, text, count in inside)

    def _usual_nodes(self, node: nodes.Node) -> nodes.Body:
        if isinstance(node, nodes.Branch):
            if node.condition in self._rare or is_fallback(node):
                return node.otherwise
            if node.condition in self._calls_library:
                return node.then
        return sum(node.bodies, ())


def _bytes(message: Message, layouts: Layouts) -> tuple[str, Any]:
    """Return what a message does, and a bound on the bytes that all ranks send for it."""
    name, span = message.container, message.span
    if span is None:
        size = to_sympy(message.volume) * layouts.data[name].dtype.itemsize
        return f"combines `{name}` with an Allreduce", 2 * (P - 1) * size
    rows, row_bytes = layouts.rows(name), to_sympy(layouts.row_bytes(name))
    if not span.scale:
        part = "all" if span.is_whole(rows) else f"rows {span.low}:{span.high}"
        return f"sends {part} of `{name}` to every rank", (P - 1) * to_sympy(span.high - span.low) * row_bytes
    text = f"sends rows of `{name}` back to their owners" if message.to_owners else f"exchanges a halo of `{name}`"
    return text, _foreign_rows(span, to_sympy(rows)) * row_bytes


def _foreign_rows(span: Span, rows: Any) -> Any:
    """Return a bound on the rows that lie beyond a rank's own block, over all the borders between two ranks."""
    extent, shift, _, _, scale, low, high = map(to_sympy, span.words)
    # Where the arrays differ in length, their blocks drift apart, by up to this much at the far end.
    drift = sympy.expand(scale * extent - rows)
    drifts = (drift + scale - 1, drift - scale + 1, scale - 1, 1 - scale)
    below, above = scale * shift - low, high - scale - scale * shift
    if not all(sympy.expand(each).is_Integer for each in (drift, below, above)):
        return sympy.Min((P - 1) * rows, (P - 1) * (sympy.Abs(below) + sympy.Abs(above) + sympy.Abs(drift) + 2 * scale))
    return (P - 1) * max(max(below - each, 0) + max(above + each, 0) for each in drifts)
