"""What became of each source line."""

from collections import defaultdict
from dataclasses import dataclass

from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Storage
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.printer import format_expr, format_signature
from sdfgjit.ir.sdfg import SDFG


@dataclass(frozen=True, repr=False)
class Report:
    compiled: bool
    text: str
    # The calls that compiled code makes back into Python.
    callbacks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return self.text


def explain(sdfg: SDFG) -> Report:
    notes: defaultdict[SourceLine, dict[str, None]] = defaultdict(dict)
    for node in nodes.walk(sdfg.bodies):
        if node.line and (note := _note(node)):
            notes[node.line][note] = None
    lines = [f"{format_signature(sdfg)} is compiled."]
    for line in sorted(notes):
        lines += [f"{line}: {line.text}", *(f"    {note}" for note in notes[line])]
    guards = [format_expr(node.condition) for node in sdfg.prologue if isinstance(node, nodes.Check)]
    lines += ["Guards:"] * bool(guards) + [f"    {guard}" for guard in guards]
    names = (node.name for node in nodes.walk(sdfg.bodies) if isinstance(node, nodes.Callback))
    return Report(True, "\n".join(lines), tuple(dict.fromkeys(filter(None, names))))


def _note(node: nodes.Node) -> str | None:
    match node:
        case nodes.Map(parallel=True):
            others = {inner.line for inner in nodes.walk(node.body) if isinstance(inner, nodes.Tasklet)} - {node.line}
            numbers = ", ".join(map(str, sorted({line.number for line in others if line})))
            return "runs on threads when it is large" + (f", together with line {numbers}" if numbers else "")
        case nodes.Map():
            return "a map: its iterations are independent"
        case nodes.Loop() | nodes.While():
            return "a sequential loop"
        case LibraryNode():
            return f"calls the library for {type(node).__name__}"
        case nodes.Alloc() if node.data.storage is Storage.HEAP:
            return f"allocates {node.data.dtype}{list(node.data.shape)}"
        case nodes.Callback() if node.name:
            return f"calls back into Python for {node.name}"
        case nodes.NestedSDFG():
            return "a native call of a recursive function"
        case nodes.Check():
            return f"checks at run time for {node.failure.exception.__name__}"
    return None
