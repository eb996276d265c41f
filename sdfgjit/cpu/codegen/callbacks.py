"""Callbacks: taking the GIL, boxing the arguments, calling the Python function, and unboxing its results."""

from functools import partial

import numpy as np

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen import gil
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.objects.steps import ShortcutWriter
from sdfgjit.cpu.scalar import Value
from sdfgjit.ir.data import Data, DType, Object, Scalar
from sdfgjit.ir.devices import DeviceCall
from sdfgjit.ir.expr import BOOL, COMPLEX128, FLOAT64, INT64, Expr, cast
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Failure, Outcome
from sdfgjit.ir.objects.shortcuts import ObjectOperation
from sdfgjit.ir.runtime_calls import NativeCall, RuntimeCall

_RAISED = Failure(Exception, "", (), Outcome.PROPAGATE)
# Python's and NumPy's numbers all convert through these.
_WIDEST = {"b": BOOL, "i": INT64, "u": np.dtype(np.uint64), "f": FLOAT64, "c": COMPLEX128}


def call_python(caller: Function, node: Callback) -> None:
    """Write a callback. If it raises, the program fails with its exception."""
    if node.is_visible:
        caller.note_effect()
    if isinstance(node, RuntimeCall):
        gil.give_back(caller)
    if isinstance(node, NativeCall):
        _call_native(caller, node)
    elif isinstance(node, ObjectOperation) and node.shortcut and caller.gil:
        ShortcutWriter(caller, node, partial(_box, caller, node)).write(partial(_call_function, caller, node))
    else:
        _call_function(caller, node)


def _call_function(caller: Function, node: Callback, outcome: str = "") -> None:
    """Call a callback's function. After a shortcut, which holds the GIL, the `outcome` is one of its arguments."""
    out, values = caller.out, caller.values
    state = "" if outcome else _invoke(caller, "i32", "PyGILState_Ensure")
    boxes = out.slot(f"[{len(node.arguments)} x ptr]")
    place = node.shortcut.outcome if outcome and isinstance(node, ObjectOperation) and node.shortcut else None
    boxed = (outcome if k == place else _box(caller, node, each) for k, each in enumerate(node.arguments))
    values.store_words(boxes, (f"ptr {each}" for each in boxed))
    operands = [f"ptr {caller.unit.object(node.function)}", f"ptr {boxes}", f"i64 {len(node.arguments)}"]
    returned = _invoke(caller, "ptr", "sdfgjit_call", *operands, f"ptr {values.word(caller.outputs, 1)}")
    has_returned = out.value(f"icmp ne ptr {returned}, null")
    with out.when(has_returned), values.scope():
        for position, (name, data) in enumerate(node.results):
            _unbox(caller, _invoke(caller, "ptr", "PyTuple_GetItem", f"ptr {returned}", f"i64 {position}"), name, data)
        _invoke(caller, "void", "Py_DecRef", f"ptr {returned}")
    if state:
        _invoke(caller, "void", "PyGILState_Release", f"i32 {state}")
    caller.require(has_returned, _RAISED, node)


def _call_native(caller: Function, node: NativeCall) -> None:
    """Call a plug-in's runtime without the GIL, on an array of words for the arguments and results."""
    values = caller.values

    def word(argument: Expr | Memlet) -> str:
        if isinstance(argument, Expr):
            return f"i64 {values.real(cast(argument, INT64))}"
        return f"ptr {values.address(argument.first(), '')}"

    words = caller.out.slot(f"[{len(node.arguments) + len(node.results)} x i64]")
    values.store_words(words, map(word, node.arguments))
    caller.out.extern("void", caller.unit.native_symbol(node.function), f"ptr {words}")
    for position, (result, _) in enumerate(node.results, len(node.arguments)):
        values.store(Memlet.element(result), values.load_from(values.word(words, position), INT64))


def _invoke(caller: Function, result: str, name: str, *operands: str) -> str:
    """Call a function of the runtime or of Python's C API. Each operand starts with its type."""
    if name.startswith("Py"):
        caller.unit.python_functions.add(name)
    return caller.out.extern(result, name, *operands)


def _box(caller: Function, node: Callback, argument: Expr | Memlet) -> str:
    """A new reference to the Python object for an argument."""
    if isinstance(argument, Expr):
        kind = argument.dtype.kind
        parts = caller.values.expr(cast(argument, INT64 if kind == "b" else _WIDEST[kind])).parts
        type_ = "double" if kind in "fc" else "i64"
        return _invoke(caller, "ptr", abi.NUMBER_MAKERS[kind], *(f"{type_} {part}" for part in parts))
    if isinstance(node, DeviceCall):
        return _invoke(caller, "ptr", "PyLong_FromVoidPtr", f"ptr {caller.values.address(argument.first(), '')}")
    return _boxed(caller, argument)


def _boxed(caller: Function, memlet: Memlet) -> str:
    """A new reference to an object, or to a NumPy array on the memlet's memory."""
    out, values = caller.out, caller.values
    data = values.storage[memlet.container].data
    if isinstance(data, Object):
        return _invoke(caller, "ptr", "sdfgjit_box_object", f"ptr {values.address(memlet)}")
    window = out.slot(f"[{abi.words(memlet)} x i64]")
    caller.write_window(memlet, window)
    pointers = (f"ptr {each}" for each in (window, caller.argument_objects, caller.unit.object(data.dtype)))
    layout = f"i64 {data.dtype.itemsize}", f"i32 {len(memlet.shape)}"
    return _invoke(caller, "ptr", "sdfgjit_box_window", *pointers, *layout)


def _unbox(caller: Function, item: str, name: str, data: Data) -> None:
    """Store a result in the container `name`. An array or object is held from then on."""
    out = caller.out
    if isinstance(data, Scalar):
        caller.values.store(Memlet.element(name), _unboxed_number(caller, item, data.dtype))
        return
    hold = "sdfgjit_hold_object" if isinstance(data, Object) else "sdfgjit_hold"
    storage = caller.point(name, data, item, _invoke(caller, "ptr", hold, f"ptr {item}"))
    if not isinstance(data, Object):
        with out.when(out.value(f"icmp ne ptr {item}, {caller.unit.object(None)}")):
            out.do(f"store ptr {caller.values.array_field(item, abi.ARRAY_DATA)}, ptr {storage.slots[0]}")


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
