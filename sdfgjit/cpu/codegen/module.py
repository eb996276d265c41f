"""The LLVM module of a program. Its entry point reads the arguments and checks the guards itself."""

from sdfgjit.cpu import abi, runtime
from sdfgjit.cpu.codegen import stack
from sdfgjit.cpu.codegen.callbacks import call_python
from sdfgjit.cpu.codegen.nested import call_nested, define_function
from sdfgjit.cpu.codegen.overlap import check_overlap
from sdfgjit.cpu.codegen.profiling import Clock
from sdfgjit.cpu.codegen.statements import Function, Unit
from sdfgjit.cpu.codegen.streams import StreamingFunction
from sdfgjit.cpu.codegen.tasks import run_on_threads
from sdfgjit.cpu.codegen.zeros import skip_needless_fills
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.scalar import ScalarLowering
from sdfgjit.ir.data import Object, Scalar
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Counted
from sdfgjit.ir.sdfg import SDFG, THREADS


def lower(
    sdfg: SDFG, machine: Machine, fastmath: bool, clock: Clock | None = None, marked_loops: list[Counted] | None = None
) -> Unit:
    attributes = (
        f'nounwind "prefer-vector-width"="{machine.vector_bits}" "min-legal-vector-width"="{machine.vector_bits}"'
    )
    if clock is None and marked_loops is None:  # These know the nodes by their identity.
        sdfg = skip_needless_fills(sdfg)
    scalars = ScalarLowering(machine, fastmath)
    unit = Unit(sdfg, scalars, attributes, machine, run_on_threads, call_python, call_nested, sdfg.functions)
    unit.marked_loops = marked_loops
    unit.module.declare(runtime.DECLARATIONS)
    for name in sdfg.functions:
        define_function(unit, name)
    header = "define internal i64 @program(ptr noalias %inputs, ptr %outputs)"
    entry = (StreamingFunction if sdfg.streams else Function)(unit, header)
    stored = entry.stored_flag = entry.out.slot("i64", "0")
    _read_arguments(entry, sdfg)
    entry.body(sdfg.prologue)
    check_overlap(entry)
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
    stack.define_entry(unit, "@program")
    return unit


def _read_arguments(entry: Function, sdfg: SDFG) -> None:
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
            out.do(f"store ptr {values.array_field(objects[name], abi.ARRAY_DATA)}, ptr {storage.slots[0]}")
            out.do(f"store ptr inttoptr (i64 {number} to ptr), ptr {storage.owner}")
        position += abi.SCALAR_WORDS if isinstance(data, Scalar) else 1
    for name, (argument, source, axis) in sdfg.parameters.items():
        if source == "value":
            values.symbols[name] = values.load(Memlet.element(argument)).parts[0]
        elif source == "shape":
            values.symbols[name] = values.array_axis(objects[argument], abi.ARRAY_SHAPE, axis)
        else:
            stride = values.array_axis(objects[argument], abi.ARRAY_STRIDES, axis)
            values.symbols[name] = out.value(f"sdiv i64 {stride}, {sdfg.arguments[argument].dtype.itemsize}")
