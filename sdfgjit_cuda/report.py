"""The text of `explain()`: what each source line costs in launches, library calls and waits, and why."""

from collections.abc import Mapping, Sequence

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import index_value
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.lapack import Factorization
from sdfgjit.passes.manager import PassRun
from sdfgjit.report.notes import Notes, by_line, known_value, refusals
from sdfgjit_cuda.nodes import SHARED, Atomic, Combine, CopyIn, Fetch, Graph, Kernel, Scan, StreamCall

# By pass, how its refusals read under a loop that the host runs, and under one that a single thread runs.
_ON_HOST = {
    "FirstFailures": "is not parallel: {}",
    "DryRuns": "keeps its exits to Python: {}",
    "Hosting": "is not one kernel: {}",
    "Offloading": "is not one kernel: {}",
    "Graphs": "is not replayed as a CUDA graph: {}",
}
_IN_KERNEL = dict.fromkeys(("FirstFailures", "ScatteredSums", "Scans", "Scatters"), "is not parallel: {}")
_FEATURES = {Scan: "scans with shuffles", Combine: "reduces with shuffles", Atomic: "updates atomically"}


def describe(sdfg: SDFG, runs: Sequence[PassRun], parameters: Mapping[str, int]) -> str:
    """Return the report on a scheduled SDFG, for a call with these values of its parameters."""
    walker = _Walker(runs)
    notes = [*walker.notes(sdfg.prologue + sdfg.body, parameters)]
    for function in sdfg.functions.values():
        notes += walker.notes(function.body, {})
    copied = [node.argument.container for node in sdfg.body if isinstance(node, CopyIn) and not node.is_overwritten]
    written = sorted(Aliases(sdfg).written_arguments(sdfg.body))
    copies = f"copied in: {', '.join(copied) or 'none'}; copied back: {', '.join(written) or 'none'}"
    heading = f"{sdfg.signature} is compiled for CUDA."
    return "\n".join([heading, *by_line(notes), f"Of arguments that are NumPy's, {copies}"])


class _Walker:
    """A walk over the host's program. Of a branch that the call's sizes decide, it follows only the arm that runs."""

    def __init__(self, runs: Sequence[PassRun]) -> None:
        self._on_host, self._in_kernel = refusals(runs, _ON_HOST), refusals(runs, _IN_KERNEL)
        self._numbers: dict[Kernel, int] = {}
        self._replayed: set[SourceLine | None] = set()

    def notes(self, body: nodes.Body, symbols: Mapping[str, int]) -> Notes:
        """Yield the notes on a body, where the symbols have these values."""
        for node in body:
            match node:
                case nodes.Assign() if (value := known_value(node.value, symbols)) is not None:
                    symbols = {**symbols, node.symbol: value}
                case nodes.Branch() if (is_taken := known_value(node.condition, symbols)) is not None:
                    yield from self.notes(node.then if is_taken else node.otherwise, symbols)
                case Kernel():
                    yield from self._kernel(node, symbols)
                case _:
                    yield from ((node.line, text) for text in self._about(node))
                    for nested in node.bodies:
                        yield from self.notes(nested, symbols)

    def _about(self, node: nodes.Node) -> list[str]:
        """Return the notes on one node of the host's."""
        match node:
            case LibraryCall():
                library = "cuSOLVER" if isinstance(node, Factorization) else "cuBLAS"
                return [f"calls {library}'s {node.title.lower()}"]
            case Fetch():
                return ["the host waits for a number from the device"]
            case StreamCall():
                return [f"queues {node.label} on the device"]
            case RuntimeCall() if node.is_visible and any(isinstance(x, Memlet) and x.subset for x in node.arguments):
                return [f"stages the buffers of {node.label} through the host"]
            case nodes.Callback() if node.name:
                return [f"calls {node.name} in Python, on the host"]
            case Graph():
                self._replayed.add(node.line)
                return ["its launches are replayed as a CUDA graph"]
            case nodes.Loop() | nodes.While() if node.contains(Kernel, LibraryCall) and node.line not in self._replayed:
                return ["the host runs this loop, and launches on each trip", *self._on_host(node)]
        return []

    def _kernel(self, kernel: Kernel, symbols: Mapping[str, int]) -> Notes:
        """Yield the notes on the lines that a kernel runs. Kernels are numbered as they are met."""
        name = f"kernel {self._numbers.setdefault(kernel, len(self._numbers) + 1)}"
        groups, lanes = (known_value(index_value(each), symbols) for each in (kernel.groups, kernel.lanes))
        shape = ""
        if groups is not None and lanes is not None:
            groups = max(groups, 0)
            shape = f", of {groups:,} {'thread' if lanes == 1 else 'group'}{'' if groups == 1 else 's'}"
            shape += "" if lanes == 1 else f" of {lanes} threads"
        for node in walk(kernel.body):
            if isinstance(node, (nodes.Tasklet, LibraryCall)):
                yield node.line, f"runs in {name}{shape}"
            if type(node) in _FEATURES:
                yield node.line or kernel.line, f"{name} {_FEATURES[type(node)]}"
            elif isinstance(node, nodes.Alloc) and node.data.location == SHARED:
                yield node.line, f"{name} has tiles in shared memory"
            elif isinstance(node, nodes.Loop):
                yield from ((node.line, text) for text in self._in_kernel(node))
