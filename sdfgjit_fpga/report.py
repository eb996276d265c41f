"""The text of `explain()`: the hardware for each source line, what stays on the host and why, and the estimates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import perfect_nest, walk
from sdfgjit.ir.expr import evaluate
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_fpga.estimates import Estimator
from sdfgjit_fpga.nodes import Kernel, Offload, Pipelined, Word, descriptors
from sdfgjit_fpga.passes.placement import obstacle
from sdfgjit_fpga.settings import Settings

Notes = Iterator[tuple[SourceLine | None, str]]


def describe(sdfg: SDFG, settings: Settings, parameters: Mapping[str, int]) -> str:
    values = dict(parameters)
    for node in walk(sdfg.prologue + sdfg.body):
        if isinstance(node, nodes.Assign) and not node.inputs and node.symbols <= values.keys():
            values[node.symbol] = int(evaluate(node.value, values, lambda memlet: None))
    notes: defaultdict[SourceLine | None, dict[str, None]] = defaultdict(dict)
    found, totals = list(_on_host(sdfg.body, sdfg)), list[str]()
    for number, kernel in enumerate((each for each in walk(sdfg.body) if isinstance(each, Kernel)), 1):
        estimator = Estimator(descriptors(kernel, sdfg), sdfg.streams)
        found += ((line, f"kernel{number}: {text}") for line, text in _in_kernel(kernel.body, estimator))
        cycles, traffic = estimator.body(kernel.body, values)
        elements = sum(isinstance(node, nodes.Process) for node in walk(kernel.body))
        totals.append(
            f"kernel{number} has {elements} processing elements. Estimates for a launch: {cycles:,} cycles "
            f"({cycles / settings.clock_mhz / 1000:.3g} ms at {settings.clock_mhz} MHz), "
            f"{estimator.on_chip_bytes(kernel.body):,} bytes on the chip, {traffic:,} bytes of off-chip traffic."
        )
    for line, note in found:
        notes[line][note] = None
    lines = [f"{format_signature(sdfg)} is compiled for an FPGA."]
    for line in sorted(filter(None, notes)):
        lines += [f"{line}: {line.text}", *(f"    {note}" for note in notes[line])]
    return "\n".join([*lines, *(totals or ["It has no kernel: all of it runs on the host."])])


def _on_host(body: nodes.Body, sdfg: SDFG) -> Notes:
    for node in body:
        if isinstance(node, (Kernel, Offload)):
            continue
        if isinstance(node, nodes.Callback) and node.name:
            yield node.line, f"host: calls {node.name} in Python"
        elif isinstance(node, (nodes.Loop, nodes.While)) and node.contains(Kernel):
            yield (
                node.line,
                f"host: runs this loop and launches on each trip, since {obstacle(node, sdfg.data, sdfg.streams)}",
            )
        elif isinstance(node, (nodes.Counted, nodes.While, nodes.Concurrent, nodes.NestedSDFG, LibraryNode)):
            yield node.line, f"host: {obstacle(node, sdfg.data, sdfg.streams) or 'it touches no array'}"
            continue
        for nested in node.bodies:
            yield from _on_host(nested, sdfg)


def _in_kernel(body: nodes.Body, estimator: Estimator) -> Notes:
    for node in body:
        if isinstance(node, nodes.Concurrent):
            lines = dict.fromkeys(each.line for each in walk(node.body) if isinstance(each, nodes.Tasklet))
            names = ", ".join(process.name for process in node.processes)
            loops = (
                each
                for each in walk(node.body)
                if isinstance(each, Pipelined) and each.contains(Word, nodes.StreamAccess)
            )
            interval = max((estimator.interval(_innermost(loop)) for loop in loops), default=1)
            first, *others = lines or [node.line]
            yield first, f"streams through {names}; estimated initiation interval {interval}"
            yield from ((line, f"streams together with line {first.number}") for line in others if first)
        elif isinstance(node, Pipelined):
            interval = estimator.interval(_innermost(node))
            yield node.line, f"a pipelined loop without streams; estimated initiation interval {interval}"
        else:
            for nested in node.bodies:
                yield from _in_kernel(nested, estimator)


def _innermost(loop: Pipelined) -> nodes.Body:
    return perfect_nest(loop)[0][loop.levels - 1].body
