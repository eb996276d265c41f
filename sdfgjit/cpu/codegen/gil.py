"""Keeps the GIL between the operations on objects, in a program that has shortcuts for them.

The first operation takes it. It is given back before long work on arrays, at a poll if no operation has run since the
last, and at the exit. At any other poll, Python gets the chance to switch threads and to handle signals.
"""

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short, work
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.ir.index import Index
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Node, While
from sdfgjit.ir.objects.shortcuts import ObjectOperation
from sdfgjit.ir.sdfg import SDFG

# A function's state is 0 without the GIL. With it, it is one of these plus what `PyGILState_Ensure` has returned.
_IDLE, _IN_USE = 2, 4


def is_kept_by(sdfg: SDFG) -> bool:
    """Whether the program has shortcuts. The processes of one with streams make plain callbacks."""
    bodies = (each.body for each in (sdfg, *sdfg.functions.values()))
    return not sdfg.streams and any(node.contains(ObjectOperation) for body in bodies for node in body)


def take(function: Function) -> None:
    """Make sure that the GIL is held."""
    out = function.out
    state = out.read("i64", function.gil)
    with out.when(out.value(f"icmp ult i64 {state}, {_IN_USE}"), is_rare=True):
        taken = out.extern("i64", "sdfgjit_take_gil", f"i64 {state}")
        out.do(f"store i64 {out.value(f'or i64 {taken}, {_IN_USE}')}, ptr {function.gil}")


def give_back(function: Function, amount: Index | None = None) -> None:
    """Let go of the GIL, unless the `amount` of work that follows is small."""
    out = function.out
    if not function.gil or (amount is not None and is_short(amount, tuning.GIL_MAX_WORK)):
        return
    is_long = "true"
    if amount is not None and amount.symbols <= function.values.symbols.keys():
        is_long = out.value(f"icmp ugt i64 {function.values.index(amount)}, {tuning.GIL_MAX_WORK}")
    with out.when(is_long):
        out.extern("void", "sdfgjit_give_gil_back", f"i64 {out.read('i64', function.gil)}")
        out.do(f"store i64 0, ptr {function.gil}")


def give_back_for(function: Function, nest: Node) -> None:
    """Let go of the GIL before a loop nest that only computes, unless that is short and runs on this thread."""
    if function.gil:
        give_back(function, None if nest.uses_threads or nest.contains(While, LibraryCall) else work(nest))


def share(function: Function, status: int) -> None:
    """At a poll: let other threads and the handlers of signals run. After an exception, leave with the status."""
    if not function.gil:
        return
    out = function.out
    state = out.read("i64", function.gil)
    is_in_use = out.value(f"icmp uge i64 {state}, {_IN_USE}")
    with out.when(out.value(f"xor i1 {is_in_use}, true")):
        give_back(function)
    with out.when(is_in_use):
        out.do(f"store i64 {out.value(f'sub i64 {state}, {_IN_USE - _IDLE}')}, ptr {function.gil}")
        function.leave_unless_zero(out.extern("i64", "sdfgjit_share_gil", f"ptr {function.outputs}", f"i64 {status}"))
