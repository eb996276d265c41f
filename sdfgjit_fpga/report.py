"""The text of `explain()`: the hardware for each source line, what stays on the host and why, and the estimates."""

from collections.abc import Callable, Mapping, Sequence

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, walk
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.manager import PassRun
from sdfgjit.report.notes import Notes, by_line, known_symbols, refusals
from sdfgjit_fpga.estimates import Estimator
from sdfgjit_fpga.nodes import Kernel, Offload, Pipelined, Word, descriptors
from sdfgjit_fpga.settings import Settings

Reasons = Callable[[nodes.Node], list[str]]


def describe(sdfg: SDFG, runs: Sequence[PassRun], settings: Settings, parameters: Mapping[str, int]) -> str:
    """Return the report on a scheduled SDFG, for a call with these values of its parameters."""
    symbols = known_symbols(sdfg.prologue + sdfg.body, parameters)
    notes, totals = list(_on_host(sdfg.body, refusals(runs, {"Kernels": "{}"}))), list[str]()
    unstreamed = refusals(runs, {"Streaming": "without streams, since {}"})
    for number, kernel in enumerate(find(Kernel, sdfg.body), 1):
        estimator = Estimator(descriptors(kernel, sdfg), sdfg.streams)
        notes += ((line, f"kernel{number}: {text}") for line, text in _in_kernel(kernel.body, estimator, unstreamed))
        cycles, traffic = estimator.body(kernel.body, symbols)
        elements = sum(isinstance(node, nodes.Process) for node in walk(kernel.body))
        totals.append(
            f"kernel{number} has {elements} processing elements. Estimates for a launch: {cycles:,} cycles "
            f"({cycles / settings.clock_mhz / 1000:.3g} ms at {settings.clock_mhz} MHz), "
            f"{estimator.on_chip_bytes(kernel.body):,} bytes on the chip, {traffic:,} bytes of off-chip traffic."
        )
    heading = f"{sdfg.signature} is compiled for an FPGA."
    return "\n".join([heading, *by_line(notes), *(totals or ["It has no kernel: all of it runs on the host."])])


def _on_host(body: nodes.Body, reasons: Reasons) -> Notes:
    """Yield the notes on the loops and calls that no kernel holds."""
    for node in body:
        if isinstance(node, (Kernel, Offload)):
            continue
        reason, *_ = reasons(node) or ["it touches no array"]
        if isinstance(node, nodes.Callback) and node.name:
            yield node.line, f"host: calls {node.name} in Python"
        elif isinstance(node, (nodes.Loop, nodes.While)) and node.contains(Kernel):
            yield node.line, f"host: runs this loop and launches on each trip, since {reason}"
        elif isinstance(node, (nodes.Counted, nodes.While, nodes.Concurrent, nodes.NestedSDFG, LibraryCall)):
            yield node.line, f"host: {reason}"
            continue
        for nested in node.bodies:
            yield from _on_host(nested, reasons)


def _in_kernel(body: nodes.Body, estimator: Estimator, reasons: Reasons) -> Notes:
    """Yield the notes on a kernel's regions, and on its pipelined loops outside those."""
    for node in body:
        if isinstance(node, nodes.Concurrent):
            inside = list(walk(node.body))
            names = ", ".join(process.name for process in node.processes)
            loops = (each for each in inside if isinstance(each, Pipelined) and each.contains(Word, nodes.StreamAccess))
            interval = max(map(estimator.interval, loops), default=1)
            first, *others = dict.fromkeys(x.line for x in inside if isinstance(x, nodes.Tasklet)) or [node.line]
            yield first, f"streams through {names}; estimated initiation interval {interval}"
            yield from ((line, f"streams together with line {first.number}") for line in others if first)
        elif isinstance(node, Pipelined):
            why, *_ = reasons(node) or ["without streams"]
            yield node.line, f"a pipelined loop {why}; estimated initiation interval {estimator.interval(node)}"
        else:
            for nested in node.bodies:
                yield from _in_kernel(nested, estimator, reasons)
