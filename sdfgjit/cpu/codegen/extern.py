"""Calls of native code: an `ExternCall`, and through one, the BLAS or LAPACK routine of a library call."""

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.scalar import Value, register_type
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.library import ExternFunction, LibraryCall, Passing, chosen_routine
from sdfgjit.ir.memlet import Memlet


def call_library(caller: Function, node: LibraryCall) -> None:
    """Write the call of a library call's routine. The optimizer has put it under the routine's condition."""
    unit, out = caller.unit, caller.out
    call = chosen_routine(node, {name: storage.data for name, storage in caller.values.storage.items()})
    function = call.function
    if function.implementation is None:
        unit.routines.add(function.name)
        name = abi.ROUTINE_PREFIX + function.name
    else:
        name = unit.native_symbol(function.implementation)
    operands = [_operand(caller, *pair) for pair in zip(call.arguments, function.parameters, strict=True)]
    result = "void" if function.result is None else register_type(function.result)
    returned = out.extern(result, name, *operands, attributes=_effects(function))
    if call.result and function.result is not None:
        caller.values.store(call.result, Value(function.result, (returned,)))


def _effects(function: ExternFunction) -> str:
    """The declared effects as LLVM's attributes, by which it hoists calls out of loops and keeps values across them."""
    if function.implementation is None:  # BLAS has threads and buffers of its own.
        return ""
    takes_pointers = any(passing is not Passing.VALUE for passing in function.parameters)
    arguments = "readwrite" if Passing.WRITE in function.parameters else "read" if takes_pointers else "none"
    return f"willreturn memory(argmem: {arguments}, inaccessiblemem: {'readwrite' if function.state else 'none'})"


def _operand(caller: Function, argument: Expr | Memlet | str, passing: Passing) -> str:
    """An argument, after its LLVM type."""
    out, values = caller.out, caller.values
    if isinstance(argument, Memlet):
        return f"ptr {values.address(argument.first(), '')}"
    if isinstance(argument, str):
        return f"ptr {out.slot('i8', str(ord(argument)))}"
    if passing is Passing.VALUE:
        return f"{register_type(argument.dtype)} {_extension(argument.dtype)} {values.real(argument)}"
    copy = out.slot("[2 x double]")  # Room for the widest number.
    values.store_to(copy, values.expr(argument))
    return f"ptr {copy}"


def _extension(dtype: DType) -> str:
    """The attribute with which a caller widens a small integer, as C's conventions ask."""
    return "" if dtype.itemsize >= 4 else "signext" if dtype.kind == "i" else "zeroext"
