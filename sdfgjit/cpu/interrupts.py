"""Long loops let Python handle its signals, so that Ctrl-C stops them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import is_short, work
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.index import ZERO, minimum, symbol
from sdfgjit.ir.nodes import Counted, Failure, Loop, Node, Outcome, State, While

if TYPE_CHECKING:
    from sdfgjit.cpu.statements import Function

_INTERRUPTED = Failure(KeyboardInterrupt, "", (), Outcome.PROPAGATE)
# Deeper loops are the ones whose speed matters, and one trip of these is rarely long.
_POLLED_LEVELS = 2
_SHORT_LOOP = 16
_STRIP = 1 << 22
_WORK_OF_A_SHORT_TRIP = 2000


def needs_poll(node: Counted | While, depth: int) -> bool:
    if isinstance(node, While):
        return depth < _POLLED_LEVELS
    return depth < _POLLED_LEVELS and not is_short(node.extent, _SHORT_LOOP) and _has_long_trips(node)


def _has_long_trips(node: Counted) -> bool:
    """Short inner loops, as over three coordinates, are unrolled, and the loop around them is then vectorized."""
    if not any(inner.contains(Counted, While) for inner in node.body):
        return False
    if node.contains(While) or any(
        isinstance(each, Counted) and not each.extent.is_constant for each in walk(node.body)
    ):
        return True
    return not is_short(work(State(node.body)), _WORK_OF_A_SHORT_TRIP)


def in_strips(node: Counted, depth: int) -> Loop | None:
    """An outermost loop that no array bounds, as two. A poll in each trip would keep it from being vectorized."""
    if depth or _has_long_trips(node):
        return None
    is_indexing = any(node.symbol in access.memlet.symbols for access in accesses_in(node.body))
    if is_indexing or (node.extent.is_constant and node.extent.offset <= _STRIP):
        return None
    done = symbol(name := f"{node.symbol}#strip") * _STRIP
    start = node.start + done
    strip: Node = replace(node, start=start, stop=start + minimum(node.extent - done, _STRIP))
    return Loop(name, ZERO, (node.extent - 1) // _STRIP + 1, (strip,), line=node.line)


def poll(function: Function, node: Node) -> None:
    """Counts a trip. The runtime says how many more may pass before it is asked again."""
    out = function.out
    left, pace = out.slot("i64", "2"), out.slot("[2 x i64]", "zeroinitializer")
    trips = out.value(f"load i64, ptr {left}")
    out.do(f"store i64 {out.value(f'sub i64 {trips}, 1')}, ptr {left}")
    with out.when(out.value(f"icmp eq i64 {trips}, 1"), is_rare=True), function.values.scope():
        if function.is_task:  # Only the main thread handles signals, and the others follow it out.
            status = out.value(f"load atomic i64, ptr {function.shared_status} monotonic, align 8")
            with out.when(out.value(f"icmp ne i64 {status}, 0")):
                function.leave(status)
        error = out.slot("ptr")
        allowed = out.value(f"call i64 @sdfgjit_poll(ptr {pace}, ptr {error})")
        out.do(f"store i64 {allowed}, ptr {left}")
        with out.when(out.value(f"icmp eq i64 {allowed}, 0")):
            function.fail(_INTERRUPTED, node, out.value(f"load ptr, ptr {error}"))
