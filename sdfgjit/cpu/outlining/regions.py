"""The call of a region, and its function. A region takes over the buffers that it replaces, and hands them back.

Its status is that of its caller's exit, unless it is one of those below.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen import contexts, gil
from sdfgjit.cpu.codegen.contexts import Context
from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.cpu.outlining import counting
from sdfgjit.cpu.outlining.liveness import Liveness
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Data, Scalar, Storage
from sdfgjit.ir.index import symbol
from sdfgjit.ir.nodes import Alloc, Counted, Node
from sdfgjit.ir.sdfg import THREADS

# It has stopped between two trips to change its code; it has ended; from there on, it has left an enclosing block.
_PAUSED = 1 << 32
_ENDED = _PAUSED + 1
# The symbol for the trip with which a counted loop starts or goes on.
_NEXT_TRIP = "#next_trip"
FUNCTION = "@region"


@dataclass(frozen=True)
class Border:
    """What crosses the border of a region."""

    context: Context
    changed: frozenset[str]  # The containers that come back.
    owned: Sequence[str]  # The arrays among them.
    labels: Sequence[str]  # The enclosing blocks that it may leave.
    # The descriptors with which the owned arrays come back. The region's function fills them in.
    returned: dict[str, Data]


def border_of(caller: Function, node: Node, liveness: Liveness) -> Border | None:
    """The border of a region for the node, or None if a reference to an array on its stack could outlive it."""
    storage, unit = caller.values.storage, caller.unit
    passed, rebound = liveness.entering(node) | liveness.leaving(node), liveness.rebound(node)
    owned = sorted(passed & rebound)
    on_stack = {each.container for each in find(Alloc, [node]) if each.data.storage is Storage.STACK}
    if any(on_stack & {name, *unit.aliases.roots(name)} for name in owned):
        return None
    containers = {name: storage[name].data if name in storage else unit.sdfg.data[name] for name in sorted(passed)}
    given = {name: containers[name] for name in liveness.entering(node)}
    symbols = [*dict.fromkeys([_NEXT_TRIP, THREADS, *contexts.free_symbols(node, given)])]
    changed = frozenset(owned).union(name for name in node.writes & passed if isinstance(containers[name], Scalar))
    return Border(Context(symbols, containers, has_owners=True), changed, owned, sorted(node.open_labels), {})


def call(caller: Function, node: Node, border: Border, part: int, labels: Mapping[str, str]) -> None:
    """Write the call of a region. `labels` has the label at the end of each enclosing block."""
    out, values = caller.out, caller.values
    for name in border.owned:
        caller.declare(name, border.context.containers[name], owns=True)
    values.symbols[_NEXT_TRIP] = values.index(node.start) if isinstance(node, Counted) else "0"
    context = border.context.slot(caller)
    border.context.send(caller, context)
    out.do(f"store ptr {caller.argument_objects}, ptr {values.word(context, contexts.ARGUMENT_OBJECTS)}")
    _store_counters(caller, context)
    gil.give_back(caller)
    status = counting.call_part(out, counting.record_of(out, part), context, caller.outputs)
    _load_counters(caller, context)
    border.context.load(caller, context, border.changed)
    for name, data in border.returned.items():
        caller.declare(name, data)
    other, after = out.label("left"), out.label("after")
    cases = enumerate([after, *(labels[label] for label in border.labels)], _ENDED)
    out.do(f"switch i64 {status}, label %{other} [{' '.join(f'i64 {k}, label %{label}' for k, label in cases)}]")
    out.start(other)
    caller.leave(status)
    out.enter(after)


@contextmanager
def defining(unit: Unit, border: Border, is_nested: bool, labels: dict[str, str]) -> Iterator[Function]:
    """The function of a region, whose node the block has to write. `labels` gets those of the enclosing blocks."""
    function = Function(unit, f"define internal i64 {FUNCTION}({counting.PARAMETERS})")
    out, values = function.out, function.values
    function.is_nested, function.stored_flag = is_nested, out.slot("i64")
    function.start_without_gil()
    function.argument_objects = out.read("ptr", values.word("%context", contexts.ARGUMENT_OBJECTS))
    _load_counters(function, "%context")
    border.context.receive(function, "%context")
    labels |= {label: out.label("end") for label in border.labels}
    yield function
    function.leave(_ENDED)
    for status, label in enumerate(border.labels, _ENDED + 1):
        out.enter(labels[label])
        function.leave(status)
    border.returned.update({name: values.storage[name].data for name in border.owned})
    handed_back = {values.storage[name].owner for name in border.context.containers}
    function.owners = [owner for owner in function.owners if owner not in handed_back]
    function.release_all()
    gil.give_back(function)
    border.context.store(function, "%context", border.changed)
    _store_counters(function, "%context")
    out.do(f"ret i64 {out.read('i64', function.status)}")
    out.finish()


def resumable(node: Node) -> Node:
    """A loop that starts at the trip which the context says."""
    return replace(node, start=symbol(_NEXT_TRIP)) if isinstance(node, Counted) else node


def pause_if(function: Function, condition: str, loop: Node, border: Border) -> None:
    """At the start of a trip of a `resumable` loop: under a condition, stop so that other code can go on from here."""
    out, values = function.out, function.values
    with out.when(condition, is_rare=True):
        if isinstance(loop, Counted):
            word = values.word("%context", border.context.position(_NEXT_TRIP))
            out.do(f"store i64 {values.symbols[loop.symbol]}, ptr {word}")
        function.leave(_PAUSED)


def define_counted(unit: Unit, part: int, cost: int) -> None:
    """Define the entry point of an unoptimized root or region, which pays `cost` for each call."""
    out = FunctionWriter(unit.module, f"define i64 @{abi.ENTRY}{abi.COUNTED}({counting.PARAMETERS}) nounwind")
    record = counting.record_of(out, part)
    with out.when(counting.spend(out, record, cost)):
        counting.enter_anew(out, record)
    status = out.value(f"call i64 @{abi.ENTRY}({counting.PARAMETERS})")
    with out.when(out.value(f"icmp eq i64 {status}, {_PAUSED}")):
        counting.enter_anew(out, record)
    out.do(f"ret i64 {status}")
    out.finish()


def _store_counters(function: Function, context: str) -> None:
    for slot, position in ((function.budget, contexts.BUDGET), (function.stored_flag, contexts.EFFECT)):
        function.out.do(f"store i64 {function.out.read('i64', slot)}, ptr {function.values.word(context, position)}")


def _load_counters(function: Function, context: str) -> None:
    for slot, position in ((function.budget, contexts.BUDGET), (function.stored_flag, contexts.EFFECT)):
        function.out.do(f"store i64 {function.out.read('i64', function.values.word(context, position))}, ptr {slot}")
