"""The text of `explain()`: what each source line costs in launches, library calls and waits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import evaluate
from sdfgjit.ir.index import ONE
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.lapack import Cholesky, Solve
from sdfgjit_cuda.nodes import SHARED, Atomic, Combine, CopyIn, Fetch, Graph, Kernel, Scan, StreamCall

Notes = Iterator[tuple[SourceLine | None, str]]


def describe(sdfg: SDFG, parameters: Mapping[str, int]) -> str:
    notes: defaultdict[SourceLine, dict[str, None]] = defaultdict(dict)
    walker = _Walker()
    found = [*walker.notes(sdfg.prologue + sdfg.body, dict(parameters))]
    found += (note for function in sdfg.functions.values() for note in walker.notes(function.body, {}))
    for line, note in found:
        if line:
            notes[line][note] = None
    lines = [f"{format_signature(sdfg)} is compiled for CUDA."]
    for line in sorted(notes):
        lines += [f"{line}: {line.text}", *(f"    {note}" for note in notes[line])]
    copied = [node.argument.container for node in sdfg.body if isinstance(node, CopyIn) and not node.is_overwritten]
    written = sorted(Aliases(sdfg).written_arguments(sdfg.body))
    listed = (", ".join(names) or "none" for names in (copied, written))
    return "\n".join([*lines, "Of arguments that are NumPy's, copied in: {}; copied back: {}".format(*listed)])


class _Walker:
    """It follows the branches that the given sizes decide."""

    def __init__(self) -> None:
        self._numbers: dict[Kernel, int] = {}
        self._replayed: set[SourceLine | None] = set()

    def notes(self, body: nodes.Body, values: dict[str, int]) -> Notes:
        for node in body:
            is_known = not node.inputs and all(part.symbols <= values.keys() for part in node.parts)
            match node:
                case nodes.Assign() if is_known:
                    values[node.symbol] = int(evaluate(node.value, values, lambda memlet: None))
                case nodes.Branch() if is_known:
                    is_taken = evaluate(node.condition, values, lambda memlet: None)
                    yield from self.notes(node.then if is_taken else node.otherwise, dict(values))
                case Kernel():
                    yield from self._kernel(node, values if is_known else None)
                case LibraryNode():
                    library = "cuSOLVER" if isinstance(node, (Solve, Cholesky)) else "cuBLAS"
                    yield node.line, f"calls {library}'s {type(node).__name__.lower()}"
                case Fetch():
                    yield node.line, "the host waits for a number from the device"
                case StreamCall():
                    yield node.line, f"queues {node.label} on the device"
                case RuntimeCall() if node.is_visible and any(getattr(x, "subset", ()) for x in node.arguments):
                    yield node.line, f"stages the buffers of {node.label} through the host"
                case nodes.Callback() if node.name:
                    yield node.line, f"calls {node.name} in Python, on the host"
                case _:
                    is_loop = isinstance(node, (nodes.Loop, nodes.While)) and node.line not in self._replayed
                    if isinstance(node, Graph):
                        self._replayed.add(node.line)
                        yield node.line, "its launches are replayed as a CUDA graph"
                    elif is_loop and node.contains(Kernel, LibraryNode):
                        yield node.line, "the host runs this loop, and launches on each trip"
                    for nested in node.bodies:
                        yield from self.notes(nested, dict(values))

    def _kernel(self, kernel: Kernel, values: Mapping[str, int] | None) -> Notes:
        name = f"kernel {self._numbers.setdefault(kernel, len(self._numbers) + 1)}"
        shape = ""
        if values is not None:
            groups, lanes = max(kernel.groups.evaluate(values), 0), kernel.lanes.evaluate(values)
            shape = (
                f", of {_counted(groups, 'thread')}"
                if lanes == 1
                else f", of {_counted(groups, 'group')} of {lanes} threads"
            )
        elif kernel.groups is ONE and kernel.lanes is ONE:
            shape = ", of 1 thread"
        features = {Scan: "scans with shuffles", Combine: "reduces with shuffles", Atomic: "updates atomically"}
        for node in walk(kernel.body):
            if isinstance(node, (nodes.Tasklet, LibraryNode)):
                yield node.line, f"runs in {name}{shape}"
            if type(node) in features:
                yield node.line or kernel.line, f"{name} {features[type(node)]}"
            elif isinstance(node, nodes.Alloc) and node.data.location == SHARED:
                yield node.line, f"{name} has tiles in shared memory"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
