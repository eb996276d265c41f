"""The text of `explain` for the CPU: what became of each source line, and why.

What was done is read from the SDFG that runs and from LLVM's output. Why something was not done comes from the remarks
that the passes recorded while they made that SDFG.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import FAR, step_cost
from sdfgjit.analysis.volumes import Counts, counts_by_line, total
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, holds, outermost_maps, rewrite_kind, walk
from sdfgjit.ir.data import Storage
from sdfgjit.ir.library import ExternCall, LibraryCall, is_library_choice
from sdfgjit.ir.nodes import Body, Counted, Loop, Map, Node, Tasklet
from sdfgjit.ir.printer import format_condition, format_line_numbers
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.symbolic import symbol
from sdfgjit.ops.definition import Extension
from sdfgjit.ops.products import Product
from sdfgjit.passes.context import Remark
from sdfgjit.passes.manager import PassRun
from sdfgjit.passes.pipeline import SCHEDULE
from sdfgjit.report.notes import Notes, by_line, known_symbols, known_value

# The kinds of reader for which an array has to exist in memory, and what that makes it.
_ROLES = {
    nodes.Return: "the result",
    nodes.Invocation: "an argument of a call",
    LibraryCall: "an operand of a library call",
    nodes.Bind: "reshaped or carried to the next trip",
}


def describe(
    traced: SDFG, final: SDFG, runs: Sequence[PassRun], lanes: Mapping[Counted, int], parameters: Mapping[str, int]
) -> str:
    """The report on `final`, which the `runs` have made of `traced`.

    `lanes` has the vector width of each of its loops, and `parameters` the symbols' values in the call at hand.
    """
    values = known_symbols(traced.prologue, parameters)
    # Statements are counted before the schedule cuts their ranges into chunks and tiles.
    prepared = next((run.before for run in runs if run.name in SCHEDULE.names), final)
    prepared, final = (_with_taken_arms(each, values) for each in (prepared, final))
    counts = counts_by_line(prepared)
    found = [
        *_fusion(traced, prepared, runs),
        *_allocations(prepared, final, runs),
        *_loops(traced, final, runs),
        *_threads(final, runs),
        *_vectors(final, lanes),
        *_calls(traced, final, runs),
        *((line, _format_counts(each, values)) for line, each in counts.items()),
    ]
    lines = [f"{final.signature} is compiled.", *by_line(found)]
    if guards := _guards(final):
        lines += ["Guards:", *(f"    {guard}" for guard in guards)]
    return "\n".join([*lines, f"In all: {_format_counts(total(counts), values)}"])


def _remarks(runs: Iterable[PassRun], *names: str, refusals: bool = True) -> list[Remark]:
    """The refusals of the named passes, or else their other remarks, in the order in which they were made."""
    return [remark for run in runs if run.name in names for remark in run.remarks if remark.is_refusal == refusals]


def _lines(body: Iterable[Node], *kinds: type[Node]) -> set[SourceLine]:
    """The source lines of the nodes of some kinds, at any depth."""
    return {node.line for node in walk(body) if isinstance(node, kinds) and node.line}


def _fusion(traced: SDFG, prepared: SDFG, runs: Sequence[PassRun]) -> Notes:
    """The statements that are gone, and those that share a map."""
    statements = _lines(traced.bodies, Map)
    gone = statements - _lines(prepared.bodies, Tasklet, LibraryCall)
    removing = "DeadCode", "ProducerInlining", "StoreSeparation", "Recomputation"
    yield from {x.node.line: x.text for x in _remarks(runs, *removing, refusals=False) if x.node.line in gone}.items()
    for scope in outermost_maps(prepared.bodies):
        members = _lines(scope.body, Tasklet) & statements
        yield from ((x, f"fused with {format_line_numbers(members - {x})}") for x in members if len(members) > 1)


def _allocations(prepared: SDFG, final: SDFG, runs: Sequence[PassRun]) -> Notes:
    """The arrays on the heap, each with the reason why it exists."""
    refusals = _remarks(runs, "ProducerInlining", "Recomputation")
    reasons = {remark.node.container: remark.text for remark in refusals if isinstance(remark.node, nodes.Alloc)}
    statements = [node for node in walk(final.bodies) if not node.bodies]
    for node in (x for x in statements if isinstance(x, nodes.Alloc) and x.data.storage is not Storage.STACK):
        name = node.container
        readers = [each for each in statements if name in each.reads]
        roles = [role for kind, role in _ROLES.items() if holds(readers, kind)]
        if name not in prepared.data and name not in reasons:
            reason = " as working space"
        elif roles:
            reason = f", which is {roles[0]}"
        else:
            reason = f", not fused away: {reasons[name]}" if name in reasons else ""
        yield node.line, f"allocates {node.data.dtype}{list(node.data.shape)}{reason}"


def _loops(traced: SDFG, final: SDFG, runs: Sequence[PassRun]) -> Notes:
    """For each of the user's loops, that it has become a map, or why not."""

    def by_symbol(remarks: Iterable[Remark]) -> dict[str, str]:
        return {remark.node.symbol: remark.text for remark in remarks if isinstance(remark.node, Loop)}

    freed = by_symbol(_remarks(runs, "LoopToMap", "CheckFirst", refusals=False))
    kept, checked = by_symbol(_remarks(runs, "LoopToMap")), by_symbol(reversed(_remarks(runs, "CheckFirst")))
    on_threads = nodes.State(tuple(_threaded_maps(final))).defines
    for node in walk(traced.bodies):
        if isinstance(node, nodes.While):
            yield node.line, "its trips stay in order: its number of trips is not known when it starts"
        elif isinstance(node, Loop) and node.symbol in freed:
            yield node.line, freed[node.symbol] + (", on threads when it is large" if node.symbol in on_threads else "")
        elif isinstance(node, Loop) and node.symbol in kept:
            yield node.line, f"its trips stay in order: {kept[node.symbol]}"
            if checked.get(node.symbol) not in (None, kept[node.symbol]):
                yield node.line, f"its checks are not made ahead: {checked[node.symbol]}"


def _threaded_maps(sdfg: SDFG) -> list[Map]:
    return [node for node in find(Map, sdfg.bodies) if node.parallel]


def _threads(final: SDFG, runs: Sequence[PassRun]) -> Notes:
    """The statements that run on threads, and for the others in maps, why the outermost map does not."""
    threaded = _lines(_threaded_maps(final), Tasklet, LibraryCall)
    unexplained = _lines(final.bodies, Tasklet, LibraryCall) - threaded
    for remark in _remarks(runs, "Parallelization"):
        lines = _lines([remark.node], Tasklet, LibraryCall) & unexplained
        unexplained -= lines
        yield from ((line, f"not on threads: {remark.text}") for line in lines)
    yield from ((line, "runs on threads when it is large") for line in threaded)


def _vectors(sdfg: SDFG, lanes: Mapping[Counted, int]) -> Notes:
    """For each statement, the width of its widest loop. Where that is 1, what is known to stand in LLVM's way."""
    data = {name: each for function in (*sdfg.functions.values(), sdfg) for name, each in function.data.items()}
    widest: dict[SourceLine, Counted] = {}
    for loop in sorted(lanes, key=lambda each: -lanes[each]):
        if loop.is_innermost or lanes[loop] > 1:
            widest = dict.fromkeys(_lines(loop.body, Tasklet), loop) | widest
    for line, loop in widest.items():
        if lanes[loop] > 1:
            yield line, f"vectorized, {lanes[loop]} elements at a time"
        elif loop.raises or loop.jumps:
            yield line, "not vectorized: it may raise, call back or be left in any trip"
        elif isinstance(loop, Loop):
            yield line, "not vectorized: its trips stay in order"
        elif any(step_cost(each.memlet, loop.symbol, data) >= FAR for each in accesses(loop)):
            yield line, "not vectorized: it does not walk through adjacent elements"
        else:
            yield line, "not vectorized: LLVM found no vector form that pays"


def _calls(traced: SDFG, final: SDFG, runs: Sequence[PassRun]) -> Notes:
    """The calls and the checks that compiled code makes, and the library calls that it does without."""
    for node in walk(final.bodies):
        match node:
            case Product():
                yield node.line, f"calls BLAS for {node.title} when it is large"
            case ExternCall():
                yield node.line, f"calls the native function {node.title}"
            case LibraryCall():
                yield node.line, f"calls LAPACK for {node.title}"
            case nodes.Callback() if node.name:
                yield node.line, f"calls back into Python for {node.name}"
            case nodes.NestedSDFG():
                yield node.line, "a native call of a recursive function"
            case nodes.Check():
                yield node.line, f"checks at run time for {node.failure.exception.__name__}"
    for node in find(Extension, traced.bodies):
        yield node.line, f"expands the library node {node.definition}"
    calling = _lines(final.bodies, LibraryCall)
    for remark in _remarks(runs, "LibraryCalls"):
        if remark.node.line not in calling:
            yield remark.node.line, f"not sent to BLAS: {remark.text}"


def _guards(sdfg: SDFG) -> list[str]:
    """The conditions on the arguments, other than the limits on the size of integer arguments."""
    ranges = nodes.SYMBOL_RANGE, nodes.SMALL_INTEGER_RANGE
    checks = (node for node in sdfg.prologue if isinstance(node, nodes.Check) and node.failure not in ranges)
    return list(dict.fromkeys(format_condition(node.condition) for node in checks))


def _with_taken_arms(sdfg: SDFG, values: Mapping[str, int]) -> SDFG:
    """The SDFG without the alternatives that these sizes rule out, such as another order for a chain of products."""

    def taken(node: nodes.Branch) -> Body:
        if (is_true := known_value(node.condition, values)) is None:
            return (node,)
        if is_library_choice(node) and node.otherwise and not isinstance(node.otherwise[-1], LibraryCall):
            return (node,)  # The report tells of the call, which larger operands would get.
        return node.then if is_true else node.otherwise

    return sdfg.with_body(rewrite_kind(sdfg.body, nodes.Branch, taken))


def _format_counts(counts: Counts, values: Mapping[str, int]) -> str:
    def text(count: Any) -> str:
        value = count.subs({symbol(name): value for name, value in values.items()})
        return f"{count} = {max(int(value), 0):,}" if value.is_number and not count.is_number else str(count)

    return f"operations: {text(counts.operations)}; bytes moved: {text(counts.bytes)}"
