"""What became of each source line, and why, found by comparing the SDFG before and after the optimizer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import FAR, step_cost, work
from sdfgjit.analysis.dependence import Dependences, touched
from sdfgjit.analysis.sequential import why_sequential
from sdfgjit.analysis.volumes import Counts, counts_by_line, total
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, outermost_maps, rewrite_nodes, walk
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import evaluate
from sdfgjit.ir.library import LibraryNode, is_library_choice
from sdfgjit.ir.nodes import Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.printer import format_condition, format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.symbolic import symbol
from sdfgjit.ops.blas import Product
from sdfgjit.ops.extension import Extension

Notes = Iterator[tuple[SourceLine | None, str]]


class Stages(NamedTuple):
    traced: SDFG
    fused: SDFG  # Before scheduling cuts its ranges into chunks and tiles.
    final: SDFG


def describe(stages: Stages, lanes: Mapping[Counted, int], parameters: Mapping[str, int]) -> str:
    values = _known_symbols(stages.traced, parameters)
    stages = Stages(stages.traced, *(_with_taken_arms(each, values) for each in stages[1:]))
    final, counts = stages.final, counts_by_line(stages.fused)
    found = [
        *_fusion(stages),
        *_allocations(stages),
        *_threads(stages),
        *_vectors(final, lanes),
        *_libraries(stages),
        *_others(stages),
    ]
    found += [(line, _counts(each, values)) for line, each in counts.items()]
    notes: defaultdict[SourceLine, dict[str, None]] = defaultdict(dict)
    for line, note in found:
        if line:
            notes[line][note] = None
    lines = [f"{format_signature(final)} is compiled."]
    for line in sorted(notes):
        lines += [f"{line}: {line.text}", *(f"    {note}" for note in notes[line])]
    guards = _guards(final)
    lines += ["Guards:"] * bool(guards) + [f"    {guard}" for guard in guards]
    return "\n".join([*lines, f"In all: {_counts(total(counts), values)}"])


def _with_taken_arms(sdfg: SDFG, values: Mapping[str, int]) -> SDFG:
    """Without the alternatives that these sizes rule out, such as another order for a chain of products."""

    def taken(node: Node) -> Body:
        if not isinstance(node, nodes.Branch) or node.inputs or not node.condition.symbols <= values.keys():
            return (node,)
        if is_library_choice(node) and node.otherwise and not isinstance(node.otherwise[-1], LibraryNode):
            return (node,)  # The report tells of the call, which larger operands would get.
        return node.then if evaluate(node.condition, values, lambda memlet: None) else node.otherwise

    return sdfg.with_body(rewrite_nodes(sdfg.body, taken))


def _guards(sdfg: SDFG) -> list[str]:
    ranges = nodes.SYMBOL_RANGE, nodes.SMALL_INTEGER_RANGE
    checks = (node for node in sdfg.prologue if isinstance(node, nodes.Check) and node.failure not in ranges)
    return list(dict.fromkeys(format_condition(node.condition) for node in checks))


def _lines(body: Iterable[Node], *kinds: type[Node]) -> set[SourceLine]:
    return {node.line for node in walk(body) if isinstance(node, kinds) and node.line}


def _numbers(lines: Iterable[SourceLine]) -> str:
    numbers = sorted({line.number for line in lines})
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _fusion(stages: Stages) -> Notes:
    traced, fused, _ = stages
    left = _lines(fused.bodies, Tasklet, LibraryNode)
    for node in (node for node in walk(traced.bodies) if isinstance(node, Map) and node.line not in left):
        readers = {
            each.line for each in walk(traced.bodies) if not each.bodies and each.reads & node.writes and each.line
        }
        if readers := readers - {node.line}:
            yield node.line, f"fused into {_numbers(readers)}, so its result is never stored"
        else:
            yield node.line, "removed, since nothing uses its result"
    statements = _lines(traced.bodies, Map)
    for node in outermost_maps(fused.bodies):
        members = _lines(node.body, Tasklet) & statements
        yield from ((line, f"fused with {_numbers(members - {line})}") for line in members if len(members) > 1)


def _allocations(stages: Stages) -> Notes:
    for function in (stages.final, *stages.final.functions.values()):
        for node in (each for each in walk(function.body) if isinstance(each, nodes.Alloc)):
            if node.data.storage is not Storage.STACK:
                yield node.line, f"allocates {node.data.dtype}{list(node.data.shape)}{_why_stored(node, stages)}"


def _why_stored(allocation: nodes.Alloc, stages: Stages) -> str:
    name = allocation.container
    if name not in stages.fused.data:
        return " as working space"
    users = [node for node in walk(stages.final.bodies) if not node.bodies and name in node.reads]
    for kind, reason in (
        (nodes.Return, "the result"),
        (nodes.Invocation, "an argument of a call"),
        (LibraryNode, "an operand of a library call"),
        (nodes.Bind, "reshaped or carried to the next trip"),
    ):
        if any(isinstance(node, kind) for node in users):
            return f", which is {reason}"
    writers = [node for node in walk(stages.fused.bodies) if not node.bodies and name in node.writes]
    if any(isinstance(node, LibraryNode) or getattr(node, "wcr", None) for node in writers):
        reason = "it is complete only after a whole reduction or library call"
    elif len(writers) > 2:
        reason = "several statements store to it"
    else:
        reason = "its elements are read several times, or after what they come from has changed"
    return f", not fused away: {reason}"


def _threads(stages: Stages) -> Notes:
    traced, fused, final = stages
    threaded = [node for node in walk(final.bodies) if isinstance(node, Map) and node.parallel]
    on_threads = _lines(threaded, Tasklet, LibraryNode)
    became_maps = {node.symbol for node in walk(fused.bodies) if isinstance(node, Map)}
    written = {node.symbol for node in walk(traced.bodies) if isinstance(node, nodes.Loop)}
    for node in walk(traced.bodies):
        if isinstance(node, nodes.Loop) and node.symbol in became_maps:
            is_threaded = any(node.symbol in each.defines for each in threaded)
            yield node.line, "its trips are independent, so it is a map" + ", on threads when it is large" * is_threaded
    for function in (fused, *fused.functions.values()):
        dependences = Dependences(function)
        for loop, outside in _loops(function.body, frozenset(function.arguments)):
            if isinstance(loop, nodes.While) or loop.symbol in written - became_maps:
                yield loop.line, f"its trips stay in order: {why_sequential(loop, outside, dependences)}"
    fallbacks = {inner for node in walk(fused.bodies) if is_library_choice(node) for inner in walk([node])}
    for node in (each for each in outermost_maps(fused.bodies) if each not in fallbacks):
        reason = "it is too small" if work(node).is_constant else "it is a single row, a border or a scatter"
        yield from ((line, f"not on threads: {reason}") for line in _lines([node], Tasklet, LibraryNode) - on_threads)
    yield from ((line, "runs on threads when it is large") for line in on_threads)


def _loops(body: Body, outside: frozenset[str]) -> Iterator[tuple[nodes.Loop | nodes.While, frozenset[str]]]:
    for position, node in enumerate(body):
        if node.contains(nodes.Loop, nodes.While):
            around = outside | touched(body[:position] + body[position + 1 :])
            if isinstance(node, (nodes.Loop, nodes.While)):
                yield node, around
            for nested in node.bodies:
                yield from _loops(nested, around)


def _vectors(sdfg: SDFG, lanes: Mapping[Counted, int]) -> Notes:
    data = {name: each for function in (*sdfg.functions.values(), sdfg) for name, each in function.data.items()}
    widest: dict[SourceLine, tuple[int, Counted]] = {}
    for loop in (loop for loop in lanes if leaves((loop,)) == [loop] or lanes[loop] > 1):
        for line in _lines(loop.body, Tasklet):
            if lanes[loop] > widest.get(line, (0,))[0]:
                widest[line] = lanes[loop], loop
    for line, (count, loop) in widest.items():
        if count > 1:
            yield line, f"vectorized, {count} elements at a time"
        elif loop.raises or loop.jumps:
            yield line, "not vectorized: it may raise, call back or be left in any trip"
        elif isinstance(loop, nodes.Loop):
            yield line, "not vectorized: its trips stay in order"
        elif any(step_cost(each.memlet, loop.symbol, data) >= FAR for each in accesses(loop)):
            yield line, "not vectorized: it does not walk through adjacent elements"
        else:
            yield line, "not vectorized: LLVM found no vector form that pays"


def _libraries(stages: Stages) -> Notes:
    calls = [node for node in walk(stages.final.bodies) if isinstance(node, LibraryNode)]
    for call in calls:
        kind = type(call).__name__
        yield (
            call.line,
            f"calls BLAS for {kind} when it is large" if isinstance(call, Product) else f"calls LAPACK for {kind}",
        )
    for node in walk(stages.traced.bodies):
        if isinstance(node, Extension):
            yield node.line, f"expands the library node {node.definition}"
        elif isinstance(node, Product) and all(call.line != node.line for call in calls):
            if node.dtype.kind not in "fc":
                yield node.line, f"not sent to BLAS, which has no products of {node.dtype}"
            elif len(node.out.shape) < 2:
                yield (
                    node.line,
                    "not sent to BLAS: a product with a vector is bound by memory, and gains more from fusion",
                )
            else:
                yield node.line, "not sent to BLAS: an extent is too small to repay the call"


def _others(stages: Stages) -> Notes:
    for node in walk(stages.final.bodies):
        match node:
            case nodes.Callback() if node.name:
                yield node.line, f"calls back into Python for {node.name}"
            case nodes.NestedSDFG():
                yield node.line, "a native call of a recursive function"
            case nodes.Check():
                yield node.line, f"checks at run time for {node.failure.exception.__name__}"


def _known_symbols(sdfg: SDFG, parameters: Mapping[str, int]) -> dict[str, int]:
    values = dict(parameters)
    for node in sdfg.prologue:
        if isinstance(node, nodes.Assign) and not node.reads and node.symbols <= values.keys():
            values[node.symbol] = int(evaluate(node.value, values, lambda memlet: None))
    return values


def _counts(counts: Counts, values: Mapping[str, int]) -> str:
    def text(count: Any) -> str:
        value = count.subs({symbol(name): value for name, value in values.items()})
        return f"{count} = {max(int(value), 0):,}" if value.is_number and not count.is_number else str(count)

    return f"operations: {text(counts.operations)}; bytes moved: {text(counts.bytes)}"
