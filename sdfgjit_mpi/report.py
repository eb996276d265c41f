"""The text of `explain()`: what is split, what is replicated and why, and the bytes that all ranks send together."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sympy

from sdfgjit.analysis.volumes import repeated
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.library import LibraryNode, is_library_choice
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.symbolic import symbol, to_sympy
from sdfgjit.passes.checks.exits import is_fallback
from sdfgjit_mpi.passes.distribution import Distribution
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.messages import Message
from sdfgjit_mpi.passes.spans import Span

P = symbol("P")
Note = tuple[SourceLine | None, str]
Traffic = tuple[SourceLine | None, str, Any]


def describe(optimized: SDFG, distribution: Distribution | None) -> str:
    lines = [f"{format_signature(optimized)} is compiled for P ranks."]
    if distribution is None:
        return f"{lines[0]} It is not distributed, since it has its own communication or schedule."
    notes: defaultdict[SourceLine | None, dict[str, None]] = defaultdict(dict)
    for line, note in _work(distribution.serial.body, distribution):
        notes[line][note] = None
    sent = list(traffic(distribution))
    for line, text, count in sent:
        notes[line][f"{text}: {sympy.factor(count)} bytes"] = None
    lines += [f"    {note}" for note in notes.pop(None, ())]
    for line in sorted(filter(None, notes)):
        lines += [f"{line}: {line.text}", *(f"    {note}" for note in notes[line])]
    total = sympy.factor(sympy.Add(*(count for _, _, count in sent)))
    return "\n".join([*lines, f"Bytes sent by all ranks together: at most {total}"])


def traffic(distribution: Distribution) -> Iterator[Traffic]:
    """Both sides of a branch count. A `while` loop makes `trips` trips."""
    return _traffic(distribution.sdfg.body, distribution)


def _work(body: nodes.Body, distribution: Distribution) -> Iterator[Note]:
    plan = distribution.plan
    for node in body:
        if node in plan.splits:
            overlap = ", with the interior done while the halo travels" * (node in distribution.overlapped)
            yield from _for_each_line(node, f"is split over the ranks{overlap}")
        elif reason := plan.reasons.get(node):
            yield from _for_each_line(node, f"runs replicated: {reason}")
        elif isinstance(node, (nodes.Loop, nodes.While)) and not node.contains(nodes.Map, LibraryNode):
            yield node.line, "runs replicated: its trips depend on each other"
        elif isinstance(node, nodes.Callback) and node.name:
            yield node.line, f"calls {node.name} in Python, on every rank"
        else:
            for nested in _usual_bodies(node, distribution)[: 1 if is_library_choice(node) else None]:
                yield from _work(nested, distribution)


def _for_each_line(node: nodes.Node, text: str) -> Iterator[Note]:
    return ((each.line, text) for each in walk((node,)) if isinstance(each, (nodes.Tasklet, LibraryNode)))


def _traffic(body: nodes.Body, distribution: Distribution) -> Iterator[Traffic]:
    described = distribution.messages.described
    for node in body:
        if node in described:
            yield node.line, *_bytes(described[node], distribution.layouts)
        # The broadcasts of a product's panels are described together.
        for nested in () if node in described else _usual_bodies(node, distribution):
            for line, text, count in _traffic(nested, distribution):
                yield line, text, repeated(count, node)


def _usual_bodies(node: nodes.Node, distribution: Distribution) -> tuple[nodes.Body, ...]:
    """The node's bodies, without the arms for a failed check and for tiny operands."""
    if isinstance(node, nodes.Branch):
        is_unusual = node.condition in distribution.plan.failures or node.condition in distribution.short_sums
        if is_unusual or is_fallback(node):
            return (node.otherwise,)
    return node.bodies[: 1 if _is_product(node, distribution) else None]


def _is_product(node: nodes.Node, distribution: Distribution) -> bool:
    """Its other arm is for operands that are too small for the library."""
    serial = walk(distribution.serial.body)
    conditions = (each.condition for each in serial if isinstance(each, nodes.Branch) and is_library_choice(each))
    return isinstance(node, nodes.Branch) and node.condition in conditions


def _bytes(message: Message, layouts: Layouts) -> tuple[str, Any]:
    name, span = message.container, message.span
    if span is None:
        size = to_sympy(message.volume) * layouts.data[name].dtype.itemsize
        return f"combines `{name}` with an Allreduce", 2 * (P - 1) * size
    rows, row_bytes = to_sympy(layouts.rows(name)), to_sympy(layouts.row_bytes(name))
    low, high = to_sympy(span.low), to_sympy(span.high)
    if not span.scale:
        part = "all" if span.is_whole(layouts.rows(name)) else f"rows {span.low}:{span.high}"
        return f"sends {part} of `{name}` to every rank", (P - 1) * (high - low) * row_bytes
    text = f"sends rows of `{name}` back to their owners" if message.to_owners else f"exchanges a halo of `{name}`"
    return text, _foreign_rows(span, rows) * row_bytes


def _foreign_rows(span: Span, rows: Any) -> Any:
    """The rows that lie beyond a rank's own block, at each of the borders between two ranks."""
    extent, shift, _, _, scale, low, high = map(to_sympy, span.words)
    # Where the arrays differ in length, their blocks drift apart, by up to this much at the far end.
    drift = sympy.expand(scale * extent - rows)
    drifts = (drift + scale - 1, drift - scale + 1, scale - 1, 1 - scale)
    below, above = scale * shift - low, high - scale - scale * shift
    if not all(sympy.expand(each).is_Integer for each in (drift, below, above)):
        return sympy.Min((P - 1) * rows, (P - 1) * (sympy.Abs(below) + sympy.Abs(above) + sympy.Abs(drift) + 2 * scale))
    return (P - 1) * max(max(below - each, 0) + max(above + each, 0) for each in drifts)
