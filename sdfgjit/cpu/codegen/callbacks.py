"""A callback: takes the GIL, boxes the arguments, calls the Python function, and unboxes its results."""

import numpy as np

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.statements import Function
from sdfgjit.cpu.scalar import Value
from sdfgjit.ir.data import Data, DType, Object, Scalar
from sdfgjit.ir.devices import DeviceCall
from sdfgjit.ir.expr import BOOL, COMPLEX128, FLOAT64, INT64, Expr, cast
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Failure, Outcome
from sdfgjit.ir.runtime_calls import NativeCall

_RAISED = Failure(Exception, "", (), Outcome.PROPAGATE)
# Python's and NumPy's numbers all convert through these.
_WIDEST = {"b": BOOL, "i": INT64, "u": np.dtype(np.uint64), "f": FLOAT64, "c": COMPLEX128}


def call_python(caller: Function, node: Callback) -> None:
    out, values = caller.out, caller.values
    if node.is_visible:
        out.do(f"store i64 1, ptr {caller.stored_flag}")
    if isinstance(node, NativeCall):
        return _call_native(caller, node)
    gil = _invoke(caller, "i32", "PyGILState_Ensure")
    boxes = out.slot(f"[{len(node.arguments)} x ptr]")
    for position, argument in enumerate(node.arguments):
        if isinstance(argument, Expr):
            box = _boxed_number(caller, argument)
        elif isinstance(node, DeviceCall):
            box = _invoke(caller, "ptr", "PyLong_FromVoidPtr", f"ptr {values.address(argument.first(), '')}")
        else:
            box = _boxed(caller, argument)
        out.do(f"store ptr {box}, ptr {values.word(boxes, position)}")
    operands = [f"ptr {caller.unit.object(node.function)}", f"ptr {boxes}", f"i64 {len(node.arguments)}"]
    returned = _invoke(caller, "ptr", "sdfgjit_call", *operands, f"ptr {values.word(caller.outputs, 1)}")
    has_returned = out.value(f"icmp ne ptr {returned}, null")
    with out.when(has_returned), values.scope():
        for position, (name, data) in enumerate(node.results):
            _unbox(caller, _invoke(caller, "ptr", "PyTuple_GetItem", f"ptr {returned}", f"i64 {position}"), name, data)
        _invoke(caller, "void", "Py_DecRef", f"ptr {returned}")
    _invoke(caller, "void", "PyGILState_Release", f"i32 {gil}")
    caller.require(has_returned, _RAISED, node)


def _call_native(caller: Function, node: NativeCall) -> None:
    out, values, unit = caller.out, caller.values, caller.unit
    words = out.slot(f"[{len(node.arguments) + len(node.results)} x i64]")
    for position, argument in enumerate(node.arguments):
        if isinstance(argument, Expr):
            word = f"i64 {values.expr(cast(argument, INT64)).parts[0]}"
        else:
            word = f"ptr {values.address(argument.first(), '')}"
        out.do(f"store {word}, ptr {values.word(words, position)}")
    unit.native_functions[name := f"sdfgjit.native{len(unit.native_functions)}"] = node.function
    _invoke(caller, "void", name, f"ptr {words}")
    for position, (result, _) in enumerate(node.results, len(node.arguments)):
        values.store(Memlet.element(result), values.load_from(values.word(words, position), INT64))


def _invoke(caller: Function, result: str, name: str, *operands: str) -> str:
    """Call a function of the runtime or of Python's C API. Each operand starts with its type."""
    if name.startswith("Py"):
        caller.unit.python_functions.add(name)
    caller.unit.module.declare(f"declare {result} @{name}({', '.join(x.split()[0] for x in operands)}) nounwind")
    call = f"call {result} @{name}({', '.join(operands)})"
    if result != "void":
        return caller.out.value(call)
    caller.out.do(call)
    return ""


def _boxed_number(caller: Function, expr: Expr) -> str:
    kind = expr.dtype.kind
    parts = caller.values.expr(cast(expr, INT64 if kind == "b" else _WIDEST[kind])).parts
    maker = abi.NUMBER_MAKERS[kind]
    return _invoke(caller, "ptr", maker, *(f"{'double' if kind in 'fc' else 'i64'} {part}" for part in parts))


def _boxed(caller: Function, memlet: Memlet) -> str:
    out, values = caller.out, caller.values
    data = values.storage[memlet.container].data
    if isinstance(data, Object):
        return _invoke(caller, "ptr", "sdfgjit_box_object", f"ptr {values.address(memlet)}")
    window = out.slot(f"[{abi.words(memlet)} x i64]")
    owner = caller.write_window(memlet, window)
    tag = out.value(f"ptrtoint ptr {owner} to i64")
    tag = out.value(f"select i1 {out.value(f'icmp ult i64 {tag}, {abi.FIRST_BUFFER}')}, i64 {tag}, i64 0")
    argument = out.value(f"load ptr, ptr {values.word(caller.argument_objects, tag)}")
    address = out.value(f"load ptr, ptr {values.word(window, 1)}")
    pointers = (f"ptr {each}" for each in (owner, argument, address, caller.unit.object(data.dtype)))
    layout = f"i64 {data.dtype.itemsize}", f"i32 {len(memlet.shape)}", f"ptr {values.word(window, 2)}"
    return _invoke(caller, "ptr", "sdfgjit_box_array", *pointers, *layout)


def _unbox(caller: Function, item: str, name: str, data: Data) -> None:
    out = caller.out
    if isinstance(data, Scalar):
        caller.values.store(Memlet.element(name), _unboxed_number(caller, item, data.dtype))
        return
    storage = caller.declare(name, data, owns=True)
    holder = _invoke(caller, "ptr", "sdfgjit_hold", f"ptr {item}")
    caller.release(storage.owner)
    out.do(f"store ptr {holder}, ptr {storage.owner}")
    out.do(f"store ptr {item}, ptr {storage.slots[0]}")
    if not isinstance(data, Object):
        with out.when(out.value(f"icmp ne ptr {item}, {caller.unit.object(None)}")):
            field = out.value(f"getelementptr i8, ptr {item}, i64 {abi.ARRAY_DATA}")
            out.do(f"store ptr {out.value(f'load ptr, ptr {field}')}, ptr {storage.slots[0]}")


def _unboxed_number(caller: Function, item: str, dtype: DType) -> Value:
    item, wide = f"ptr {item}", _WIDEST[dtype.kind]
    if dtype.kind == "b":
        return Value(BOOL, (caller.out.value(f"icmp ne i32 {_invoke(caller, 'i32', 'PyObject_IsTrue', item)}, 0"),))
    if dtype.kind in "iu":
        parts = [_invoke(caller, "i64", "PyLong_AsUnsignedLongLongMask", item)]
    else:
        getters = ["PyFloat_AsDouble"] if dtype.kind == "f" else ["PyComplex_RealAsDouble", "PyComplex_ImagAsDouble"]
        parts = [_invoke(caller, "double", getter, item) for getter in getters]
    value = Value(wide, tuple(parts))
    return value if wide == dtype else caller.unit.scalars.operation(caller.out, "cast", [value], dtype)
