"""The lowering of calls to library nodes and to native functions."""

from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.conversion import c_ordered, contiguity, sample_of
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import Expr, Read, cast, constant
from sdfgjit.ir.index import as_index
from sdfgjit.ir.library import ExternCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ops import definition, native


@replaces(definition.call_method)
def _call_method(b: Builder, token: str, method: str, constants: tuple[Any, ...]) -> Any:
    """The result of a node's method on constants, which is run now."""
    with b.running_python():
        return definition.call_method(token, method, constants)


@replaces(definition.apply)
def _apply(b: Builder, token: str, operands: tuple[ArrayValue, ...]) -> None:
    """Emit the call of a library node, with all its operands in memory."""
    node = definition.BY_TOKEN[token]
    arrays.store_pending(b)
    for output in operands[len(node.inputs) :]:
        if output.part:
            raise UnsupportedError("a library node that stores to one part of a complex array", "pass a real array")
        arrays.prepare_write(b, output)
    b.emit(definition.Extension(node, tuple(arrays.in_memory(b, each, each.dtype).stored[0] for each in operands)))


@replaces(native.call)
def _call_native(b: Builder, token: int, given: tuple[Value, ...]) -> Value:
    """Emit an `ExternCall`. An array that is not dense goes through a copy, which is stored back if written."""
    function = native.BY_TOKEN[token]
    declaration = function.declaration
    with b.running_python():
        function.check(list(map(sample_of, given)))
    written = function.written(given)
    if written:
        arrays.store_pending(b)
    for array in written:
        arrays.prepare_write(b, array)
    dense = {id(each): _in_c_order(b, each) for each in given if isinstance(each, ArrayValue)}
    arguments: list[Expr | Memlet] = [
        dense[id(each)].stored[0] if id(each) in dense else cast(v.expr_of(each), dtype)
        for each, dtype in zip(given, function.dtypes, strict=True)
    ]
    dtype = declaration.result
    result = None if dtype is None else Read(dtype, b.variable(constant(0, dtype), "result"))
    cost = sum((array.size for array in dense.values()), as_index(function.cost))
    b.emit(ExternCall(declaration, tuple(arguments), result.memlet if result else None, cost))
    for array in written:
        if dense[id(array)] is not array:
            arrays.fill(b, array, dense[id(array)].reader())
    return result and v.number(result.dtype.type, result)


def _in_c_order(b: Builder, array: ArrayValue) -> ArrayValue:
    """The array itself if it is certain to be dense in C order, and otherwise a copy that is."""
    has_address = not isinstance(arrays.stored(b, array).data, Scalar)
    if has_address and not array.part and b.facts.prove(contiguity(b, array, range(array.ndim))):
        return array
    return arrays.stored(b, c_ordered(b, array), "dense")
