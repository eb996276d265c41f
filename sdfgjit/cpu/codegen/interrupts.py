"""The polls at which long loops and recursions let Python handle its signals, so that Ctrl-C stops them.

A function has a budget of work, in the units of `analysis.cost`. An innermost loop pays for all its trips before it
starts, so its body stays as it is. Each trip of the loops around it tests the budget, and polls once that is spent.
"""

from dataclasses import replace
from typing import TypeGuard

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import body_cost, is_short, work
from sdfgjit.cpu.codegen import gil
from sdfgjit.cpu.codegen.function import INTERRUPTED, Function
from sdfgjit.ir.bodies import find, holds, walk
from sdfgjit.ir.expr import index_value
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, minimum, never_exceeds, symbol
from sdfgjit.ir.library import ExternCall, LibraryCall
from sdfgjit.ir.nodes import Alloc, Assign, Block, Body, Callback, Counted, Invocation, Loop, Map, Node, State, While
from sdfgjit.ir.objects.shortcuts import ObjectOperation
from sdfgjit.ir.sdfg import SDFG

_WORK_OF_A_STRIP = 4 * tuning.POLL_BUDGET
_STRIP_SUFFIX = "#strip"


def needs_poll(node: Counted | While) -> bool:
    """Whether each trip tests the budget. A few passes over arrays, as for three coordinates, need not."""
    if isinstance(node, While):
        return True
    if not _has_long_trips(node):
        return False
    are_long = (_is_long_call(x) or (isinstance(x, Counted) and _has_long_trips(x)) for x in walk(node.body))
    return not is_short(node.extent, tuning.POLL_MAX_SHORT_TRIPS) or any(are_long)


def unrolled(node: While) -> While:
    """A tiny `while` loop with several of its trips in one, so that they share a test of the budget."""
    is_simple = not holds(node.body, Counted, While, Invocation, LibraryCall, Alloc)
    if not is_simple or body_cost(node.body) > tuning.POLL_MAX_TINY_WORK:
        return node
    # A block is a scope, so each copy may define the symbols anew.
    return replace(node, body=(Block("#trip", node.body),) * tuning.POLL_TINY_TRIPS)


def _has_long_trips(node: Counted) -> bool:
    """Whether one trip may take long enough to need a test of the budget.

    Short inner loops, as over three coordinates, do not count: they are unrolled, and the loop is then vectorized.
    """
    if node.contains(While, Invocation) or any(map(_is_long_call, find(LibraryCall, node.body))):
        return True
    inner_loops = list(find(Counted, node.body))
    if not all(each.extent.is_constant for each in inner_loops):
        return True
    return bool(inner_loops) and not is_short(work(State(node.body)), tuning.POLL_MAX_SHORT_WORK)


def _is_long_call(node: Node) -> TypeGuard[LibraryCall]:
    """Whether the node is a library call that pays for itself. A short native call counts like a tasklet."""
    is_short_call = isinstance(node, ExternCall) and is_short(node.work, tuning.POLL_MAX_SHORT_WORK)
    return isinstance(node, LibraryCall) and not is_short_call


def _work_of_a_trip(node: Counted) -> int:
    """The work of one trip of a loop that has no long trips."""
    return max(work(State(node.body)).offset, 1)


def in_strips(node: Counted, sdfg: SDFG) -> tuple[Assign, Loop] | None:
    """An innermost loop that may be long, as a loop over strips of it; or None if it needs none.

    A poll in each trip would keep it from being vectorized, so there is one for each strip.
    """
    name = node.symbol + _STRIP_SUFFIX
    if name in node.start.symbols or _has_long_trips(node):
        return None
    trip = _work_of_a_trip(node)
    length = max(_WORK_OF_A_STRIP // trip, 1)
    if never_exceeds(node.extent, length) or (trip < tuning.POLL_MIN_EXPENSIVE_WORK and _is_one_pass(node, sdfg)):
        return None
    # As a symbol, since dividing an index may add to it first, which overflows for `range(sys.maxsize)`.
    extent, done = symbol(f"{name}.extent"), symbol(name) * length
    start = node.start + done
    strip: Node = replace(node, start=start, stop=start + minimum(extent - done, length))
    strips = Loop(name, ZERO, extent // length + 1, (strip,), line=node.line)
    return Assign(str(extent), index_value(node.extent)), strips


def _is_one_pass(node: Counted, sdfg: SDFG) -> bool:
    """Whether the length of an array bounds the number of trips."""
    lengths = {name for name, parameter in sdfg.parameters.items() if parameter.source == "shape"}
    if node.extent.symbols <= lengths and all(len(monomial) == 1 for monomial, _ in node.extent.terms):
        return True
    certain = [access for access in accesses_in(node.body) if not access.dynamic]
    slopes = (index.coefficient(node.symbol) for access in certain for index in access.memlet.subset)
    return any(slope is not None and slope is not ZERO for slope in slopes)


def charge(function: Function, node: Node) -> None:
    """Pay for a node that has no polls of its own, or whose polls are those of its tasks."""
    if not function.repeats:
        return
    if isinstance(node, Map) and node.parallel:
        _spend(function, _clamped(work(node)))
    elif isinstance(node, Counted) and not node.extent.is_constant and not _has_long_trips(node):
        _spend(function, _clamped(node.extent) * _work_of_a_trip(node))
    elif _is_long_call(node):
        _spend(function, _clamped(node.work) + tuning.POLL_COST_OF_A_CALL)


def make_way(function: Function, node: Node) -> None:
    """Give the GIL back before a node that may take long without a poll of this function's."""
    if not function.gil:
        return
    if isinstance(node, Map) and node.parallel:
        gil.give_back(function)
    elif isinstance(node, Counted) and not _has_long_trips(node):
        gil.give_back(function, node.extent * _work_of_a_trip(node))
    elif _is_long_call(node):
        gil.give_back(function, None if isinstance(node, ExternCall) else node.work)


def _clamped(amount: Index) -> Index:
    """An amount that neither adds to the budget nor overflows it."""
    return minimum(maximum(amount, 0), tuning.POLL_BUDGET)


def _spend(function: Function, amount: Index) -> str:
    """Take an amount from the budget. Returns what is left."""
    out = function.out
    before = out.read("i64", function.budget)
    left = out.value(f"sub i64 {before}, {function.values.index(amount)}")
    out.do(f"store i64 {left}, ptr {function.budget}")
    return left


def _fixed_work(body: Body) -> int:
    """The work of one pass over a body that nothing in it pays for itself."""
    total = 0
    for node in body:
        if isinstance(node, Counted) and node.extent.is_constant and not needs_poll(node):
            total += max(node.extent.offset, 0) * _fixed_work(node.body)
        elif isinstance(node, Callback):
            total += tuning.POLL_COST_OF_AN_OBJECT if isinstance(node, ObjectOperation) else tuning.POLL_COST_OF_A_CALL
        elif isinstance(node, ExternCall) and not _is_long_call(node):
            total += node.work.offset
        elif not isinstance(node, (Counted, While)):
            total += sum(map(_fixed_work, node.bodies)) if node.bodies else body_cost([node])
    return min(total + 1, tuning.POLL_BUDGET)


def pay_for(function: Function, body: Body) -> str:
    """Pay for one pass over a body. Returns whether the budget is now spent."""
    return function.out.value(f"icmp slt i64 {_spend(function, as_index(_fixed_work(body)))}, 0")


def poll(function: Function, node: Counted | While) -> None:
    """Pay for one trip, and let the handlers run if the budget is spent."""
    out, unit = function.out, function.unit
    with out.when(pay_for(function, node.body), is_rare=True):
        out.do(f"store i64 {tuning.POLL_BUDGET}, ptr {function.budget}")
        status = unit.status_of(INTERRUPTED, node)
        gil.share(function, status)
        operands = f"ptr {function.shared_status}, ptr {function.outputs}, i64 {status}"
        # A class of its own tells LLVM that the call leaves the arrays alone.
        function.leave_unless_zero(out.value(f"call i64 @sdfgjit_poll_for({operands}){unit.alias_class('#poll')}"))
