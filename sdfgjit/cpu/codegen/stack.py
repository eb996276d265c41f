"""The check that a program has enough stack. Where the thread's own is too small, it moves to a further segment."""

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.function import Unit
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.nodes import Failure

_NO_STACK = Failure(MemoryError, "unable to allocate more stack")
# For what a program calls: BLAS, callbacks and the handlers of signals.
_RESERVED_BYTES = 1 << 20
# An instruction makes at most one value, which may be spilled as the widest vector.
_BYTES_PER_INSTRUCTION = 64
# The stack that any one call of the program's functions may use. It is known only when all of them are written.
_NEED = "@stack_need"


def define_entry(unit: Unit, program: str) -> None:
    """Define the entry point, which calls the function `program`. It has to come after every other function."""
    instructions = sum(definition.count("\n") for definition in unit.module.definitions)
    need = _RESERVED_BYTES + unit.module.stack_array_bytes + _BYTES_PER_INSTRUCTION * instructions
    unit.module.declare(f"{_NEED} = private constant i64 {need}")
    out = FunctionWriter(unit.module, f"define i64 @{abi.ENTRY}(ptr %inputs, ptr %outputs) nounwind")
    out.do("store i64 0, ptr %outputs")
    out.do(f"ret i64 {call_with_enough(out, unit, program, '%inputs', '%outputs')}")
    out.finish()


def top(out: FunctionWriter) -> str:
    """The present stack pointer."""
    return out.extern("ptr", "llvm.stacksave.p0")


def floor(out: FunctionWriter) -> str:
    """The address below which a function has to move to another segment."""
    return out.value(f"getelementptr i8, ptr {out.value('call ptr @sdfgjit_stack_floor()')}, i64 {_need(out)}")


def call_with_enough(out: FunctionWriter, unit: Unit, function: str, first: str, second: str) -> str:
    """Call `function(first, second)` with enough stack. Returns its status."""
    operands = f"ptr {function}, ptr {first}, ptr {second}, i64 {_need(out)}, i64 {unit.status_of(_NO_STACK)}"
    return out.value(f"call i64 @sdfgjit_with_stack({operands})")


def _need(out: FunctionWriter) -> str:
    return out.read("i64", _NEED)
