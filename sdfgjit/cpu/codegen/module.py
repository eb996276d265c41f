"""A whole program as one LLVM module. Its entry point reads the arguments and checks the guards itself."""

from collections.abc import Callable
from typing import Any

from sdfgjit.cpu import abi, runtime
from sdfgjit.cpu.codegen import gil, nested, stack
from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.cpu.codegen.overlap import check_overlap
from sdfgjit.cpu.codegen.profiling import Clock
from sdfgjit.cpu.codegen.statements import Translator
from sdfgjit.cpu.codegen.streams import StreamingTranslator
from sdfgjit.cpu.codegen.zeros import skip_needless_fills
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.scalar import ScalarLowering
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Object, Scalar
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Node
from sdfgjit.ir.sdfg import SDFG, THREADS

PROGRAM = "@program"


def lower(sdfg: SDFG, machine: Machine, fastmath: bool, clock: Clock | None = None, marks_loops: bool = False) -> Unit:
    """The finished module of an optimized SDFG.

    With a `clock`, the code times its parts. With `marks_loops`, the same code gets the metadata that
    `Unit.marked_loops` explains.
    """
    rewritten = skip_needless_fills(sdfg)
    # The clock and the report know nodes by their identity, which the rewrite has changed.
    pairs = zip(walk(rewritten.body), walk(sdfg.body), strict=True)
    origins: dict[Node, Any] = dict(pairs) if clock or marks_loops else {}
    unit = Unit(rewritten, ScalarLowering(machine, fastmath), machine, sdfg.functions)
    unit.keeps_gil = gil.is_kept_by(sdfg)
    unit.marked_loops = [] if marks_loops else None
    unit.module.declare(runtime.DECLARATIONS)
    for name, function in sdfg.functions.items():
        with nested.defining(unit, name) as callee:
            Translator(callee).body(function.body)
    if clock:
        clock.follow(origins)
    define_program(unit, StreamingTranslator if sdfg.streams else Translator, clock)
    if unit.marked_loops:
        unit.marked_loops = [origins.get(loop, loop) for loop in unit.marked_loops]
    stack.define_entry(unit, PROGRAM)
    return unit


def define_program(unit: Unit, translator_for: Callable[[Function], Translator], clock: Clock | None = None) -> None:
    """Define `PROGRAM`, which reads the arguments, checks the guards and runs the body."""
    sdfg, entry = unit.sdfg, Function(unit, f"define internal i64 {PROGRAM}(ptr noalias %inputs, ptr %outputs)")
    out, translator = entry.out, translator_for(entry)
    entry.stored_flag = out.slot("i64", "0")
    entry.start_without_gil()
    _read_arguments(entry, sdfg)
    translator.body(sdfg.prologue)
    check_overlap(entry)
    if isinstance(translator, StreamingTranslator):
        translator.open_streams()
    translator.clock = clock
    translator.body(sdfg.body)
    entry.release_all()
    gil.give_back(entry)
    if clock:
        clock.switch(entry)
    out.do(f"store i64 {out.read('i64', entry.stored_flag)}, ptr %outputs")
    out.do(f"ret i64 {out.read('i64', entry.status)}")
    out.finish()


def _read_arguments(entry: Function, sdfg: SDFG) -> None:
    """Give the arguments and the symbols their values, from the words that `abi` describes."""
    out, values = entry.out, entry.values
    values.symbols[THREADS] = out.value("load i64, ptr %inputs")
    objects, position = {}, 1
    entry.argument_objects = out.slot(f"[{len(sdfg.arguments) + 1} x ptr]")
    for number, (name, data) in enumerate(sdfg.arguments.items(), 1):
        word = values.word("%inputs", position)
        if isinstance(data, Scalar):
            values.store(Memlet.element(name), values.load_from(word, data.dtype))
        elif isinstance(data, Object):
            out.do(f"store ptr {out.read('ptr', word)}, ptr {entry.declare(name, data).slots[0]}")
        else:
            objects[name], storage = out.read("ptr", word), entry.declare(name, data)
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
