"""Native code that enters a program, and makes Python's values of what it gives."""

from collections.abc import Sequence

from sdfgjit.cpu import abi, runtime
from sdfgjit.cpu.image import Image
from sdfgjit.cpu.outputs import boxing_order
from sdfgjit.cpu.program import Program
from sdfgjit.dispatch.native.writer import PAYLOAD, ObjectWriter
from sdfgjit.ir.data import DType, Object, Scalar
from sdfgjit.ir.expr import INT64, Expr


def enter(out: ObjectWriter, program: Program, inputs: Sequence[str], threads: int) -> tuple[str, str]:
    """Write a call of a program with Python's objects as inputs, without the GIL. Return the status and the outputs."""
    arguments = program.image.arguments
    words, offset = out.slot(f"[{1 + abi.SCALAR_WORDS * len(arguments)} x i64]"), 8
    out.store("i64", threads, words)
    for data, given in zip(arguments, inputs, strict=True):
        if isinstance(data, Scalar):
            _unbox(out, given, data.dtype, out.offset(words, offset))
        else:
            out.store("ptr", given, words, offset)
        offset += 8 * (abi.SCALAR_WORDS if isinstance(data, Scalar) else 1)
    outputs = out.slot(f"[{program.image.output_words} x i64]")
    thread = out.api("ptr", "PyEval_SaveThread")
    status = out.api("i64", program.entry_address, words, outputs)
    out.api("void", "PyEval_RestoreThread", thread)
    return status, outputs


def _unbox(out: ObjectWriter, number: str, dtype: DType, place: str) -> None:
    """Write code that stores a Python or NumPy number at `place`.

    Every number but Python's integer has its bytes right after the object's header.
    """
    content = f"[{dtype.itemsize} x i8]"
    is_python_integer = out.has_type(number, int) if dtype == INT64 else "false"
    with out.when(is_python_integer):
        out.store("i64", out.api("i64", "PyLong_AsLongLong", number), place)
    with out.when(out.negated(is_python_integer)):
        out.store(content, out.field(content, number, PAYLOAD), place)


def boxed_outputs(out: ObjectWriter, image: Image, exit: int, outputs: str, inputs: Sequence[str]) -> list[str]:
    """Write code that makes Python's objects of a `Return`'s values, and return them.

    If one cannot be made, the stub is left with that exception.
    """
    values, symbols, boxes = image.returns[exit], runtime.symbols(), {}
    for slot, position in boxing_order(values, image.returned_data):
        place, value = out.offset(outputs, 8 * position), values[slot]
        if isinstance(value, Expr):
            boxes[slot] = out.own(_boxed_number(out, place, value.dtype))
            continue
        owner, first = out.field("ptr", place), out.field("ptr", place, 8)
        data = image.returned_data[value.container]
        if isinstance(data, Object):
            boxes[slot] = out.own(out.api("ptr", symbols["sdfgjit_box_object"], first))
        else:
            argument = "null"  # The one that the array is a view of, if any.
            for number, given in enumerate(inputs, 1):
                is_this = out.compare("eq", out.field("i64", place), number)
                argument = out.value(f"select i1 {is_this}, ptr {given}, ptr {argument}")
            dtype = out.constant(data.dtype), f"i64 {data.dtype.itemsize}"
            axes = f"i32 {len(value.shape)}", out.offset(place, 16)
            boxes[slot] = out.own(out.api("ptr", symbols["sdfgjit_box_array"], owner, argument, first, *dtype, *axes))
        out.api("void", symbols["sdfgjit_release"], owner)
    for box in boxes.values():
        out.leave_if_null(box)
    return [boxes[slot] for slot in range(len(values))]


def _boxed_number(out: ObjectWriter, place: str, dtype: DType) -> str:
    """Write code that makes a Python number of the one at `place`, and return it."""
    wide = "double" if dtype.kind in "fc" else "i64"
    stored = f"i{8 * dtype.itemsize}" if wide == "i64" else "float" if dtype.char in "fF" else "double"
    parts = [out.field(stored, place, k * dtype.itemsize // 2) for k in range(2 if dtype.kind == "c" else 1)]
    if stored != wide:
        widening = "fpext" if wide == "double" else "sext" if dtype.kind == "i" else "zext"
        parts = [out.value(f"{widening} {stored} {part} to {wide}") for part in parts]
    return out.api("ptr", abi.NUMBER_MAKERS[dtype.kind], *(f"{wide} {part}" for part in parts))
