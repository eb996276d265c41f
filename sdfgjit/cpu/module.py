"""The LLVM module of a program. Its entry point reads the arguments and checks the guards itself."""

from itertools import combinations

from sdfgjit.cpu import abi, runtime
from sdfgjit.cpu.callbacks import call_python
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.nested import call_nested, define_function
from sdfgjit.cpu.profiling import Clock
from sdfgjit.cpu.scalar import ScalarLowering
from sdfgjit.cpu.statements import Function, Unit
from sdfgjit.cpu.streams import StreamingFunction
from sdfgjit.cpu.tasks import run_on_threads
from sdfgjit.ir.data import Object, Scalar
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Counted, Failure, Outcome
from sdfgjit.ir.sdfg import SDFG, THREADS

_OVERLAP = Failure(AssertionError, "the arguments overlap", (), Outcome.GUARD)


def lower(
    sdfg: SDFG, machine: Machine, fastmath: bool, clock: Clock | None = None, marked_loops: list[Counted] | None = None
) -> Unit:
    attributes = (
        f'nounwind "prefer-vector-width"="{machine.vector_bits}" "min-legal-vector-width"="{machine.vector_bits}"'
    )
    scalars = ScalarLowering(machine, fastmath)
    unit = Unit(sdfg, scalars, attributes, machine, run_on_threads, call_python, call_nested, sdfg.functions)
    unit.marked_loops = marked_loops
    unit.module.declare(runtime.DECLARATIONS)
    for name in sdfg.functions:
        define_function(unit, name)
    header = f"define i64 @{abi.ENTRY}(ptr noalias %inputs, ptr %outputs)"
    entry = (StreamingFunction if sdfg.streams else Function)(unit, header)
    stored = entry.stored_flag = entry.out.slot("i64", "0")
    objects = _read_arguments(entry, sdfg)
    entry.body(sdfg.prologue)
    _check_overlap(entry, sdfg, objects)
    if isinstance(entry, StreamingFunction):
        entry.open_streams()
    entry.clock = clock
    entry.body(sdfg.body)
    entry.release_all()
    if clock:
        clock.switch(entry)
    entry.out.do(f"store i64 {entry.out.value(f'load i64, ptr {stored}')}, ptr %outputs")
    entry.out.do(f"ret i64 {entry.out.value(f'load i64, ptr {entry.status}')}")
    entry.out.finish()
    return unit


def _read_arguments(entry: Function, sdfg: SDFG) -> dict[str, str]:
    """Gives the object of each array argument."""
    out, values = entry.out, entry.values
    values.symbols[THREADS] = out.value("load i64, ptr %inputs")
    objects, position = {}, 1
    entry.argument_objects = out.slot(f"[{len(sdfg.arguments) + 1} x ptr]")
    for number, (name, data) in enumerate(sdfg.arguments.items(), 1):
        word = values.word("%inputs", position)
        if isinstance(data, Scalar):
            values.store(Memlet.element(name), values.load_from(word, data.dtype))
        elif isinstance(data, Object):
            out.do(f"store ptr {out.value(f'load ptr, ptr {word}')}, ptr {entry.declare(name, data).slots[0]}")
        else:
            objects[name], storage = out.value(f"load ptr, ptr {word}"), entry.declare(name, data)
            out.do(f"store ptr {objects[name]}, ptr {values.word(entry.argument_objects, number)}")
            out.do(f"store ptr {_field(entry, objects[name], abi.ARRAY_DATA)}, ptr {storage.slots[0]}")
            out.do(f"store ptr inttoptr (i64 {number} to ptr), ptr {storage.owner}")
        position += abi.SCALAR_WORDS if isinstance(data, Scalar) else 1
    for name, (argument, source, axis) in sdfg.parameters.items():
        if source == "value":
            values.symbols[name] = values.load(Memlet.element(argument)).parts[0]
        elif source == "shape":
            values.symbols[name] = _axis(entry, objects[argument], abi.ARRAY_SHAPE, axis)
        else:
            stride = _axis(entry, objects[argument], abi.ARRAY_STRIDES, axis)
            values.symbols[name] = out.value(f"sdiv i64 {stride}, {sdfg.arguments[argument].dtype.itemsize}")
    return objects


def _field(entry: Function, array: str, offset: int) -> str:
    return entry.out.value(f"load ptr, ptr {entry.out.value(f'getelementptr i8, ptr {array}, i64 {offset}')}")


def _axis(entry: Function, array: str, field: int, axis: int) -> str:
    return entry.out.value(f"load i64, ptr {entry.values.word(_field(entry, array, field), axis)}")


def _check_overlap(entry: Function, sdfg: SDFG, objects: dict[str, str]) -> None:
    out, written = entry.out, entry.unit.aliases.written_arguments(sdfg.body)
    pairs = [
        pair
        for pair in combinations(objects, 2)
        if not written.isdisjoint(pair) and not any(group.issuperset(pair) for group in sdfg.overlapping)
    ]
    spans = {name: _span(entry, sdfg, name, objects[name]) for name in objects if any(name in pair for pair in pairs)}
    apart = "true"
    for first, second in pairs:
        sides = [out.value(f"icmp ule i64 {spans[a][1]}, {spans[b][0]}") for a, b in ((first, second), (second, first))]
        apart = out.value(f"and i1 {apart}, {out.value(f'or i1 {sides[0]}, {sides[1]}')}")
    entry.require(apart, _OVERLAP)


def _span(entry: Function, sdfg: SDFG, name: str, array: str) -> tuple[str, str]:
    """The first address of an array and the one after its last. An empty array lies before all others."""
    out, data = entry.out, sdfg.arguments[name]
    low = out.value(f"ptrtoint ptr {_field(entry, array, abi.ARRAY_DATA)} to i64")
    high, is_empty = out.value(f"add i64 {low}, {data.dtype.itemsize}"), "false"
    for axis in range(len(data.shape)):
        last = out.value(f"sub i64 {_axis(entry, array, abi.ARRAY_SHAPE, axis)}, 1")
        reach = out.value(f"mul i64 {last}, {_axis(entry, array, abi.ARRAY_STRIDES, axis)}")
        low = out.value(f"add i64 {low}, {out.value(f'call i64 @llvm.smin.i64(i64 {reach}, i64 0)')}")
        high = out.value(f"add i64 {high}, {out.value(f'call i64 @llvm.smax.i64(i64 {reach}, i64 0)')}")
        is_empty = out.value(f"or i1 {is_empty}, {out.value(f'icmp slt i64 {last}, 0')}")
    return low, out.value(f"select i1 {is_empty}, i64 0, i64 {high}")
