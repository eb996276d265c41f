"""Writers of LLVM IR for the code that stands between a caller and a program: dispatch stubs, and routes from Numba.

Such code holds addresses, so it serves one process. Values are passed around as their names in the IR.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from sdfgjit.cpu import loader
from sdfgjit.cpu.runtime.capi import python_address, python_function
from sdfgjit.cpu.writer import FunctionWriter, ModuleWriter

_FASTCALL_WITH_KEYWORDS = 0x82
_NAME = ctypes.create_string_buffer(b"dispatch_stub")
_allocate = python_function("PyMem_RawMalloc", ctypes.c_void_p, ctypes.c_size_t)
_new_function = python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)
# Byte offsets in Python's objects, fixed by its ABI: the type, a tuple's length, and a number's bytes.
_TYPE, _SIZE = object.__basicsize__ - 8, object.__basicsize__
PAYLOAD = object.__basicsize__


def address(number: int) -> str:
    """Return the pointer constant for an address."""
    return f"inttoptr (i64 {number} to ptr)"


class NativeWriter(FunctionWriter):
    """A function writer with loads and stores at byte offsets, conditions, and calls to addresses."""

    def offset(self, pointer: str, offset: int) -> str:
        return self.value(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def field(self, type_: str, pointer: str, offset: int = 0) -> str:
        """Return the value that is loaded from `offset` bytes past the pointer."""
        return self.value(f"load {type_}, ptr {self.offset(pointer, offset)}")

    def store(self, type_: str, value: str | int, pointer: str, offset: int = 0) -> None:
        self.do(f"store {type_} {value}, ptr {self.offset(pointer, offset)}")

    def compare(self, relation: str, left: str, right: str | int, type_: str = "i64") -> str:
        """Return the outcome of an `icmp`, whose `relation` is "eq", "ult" or the like."""
        return self.value(f"icmp {relation} {type_} {left}, {right}")

    def all_of(self, *conditions: str) -> str:
        return reduce(lambda left, right: self.value(f"and i1 {left}, {right}"), conditions, "true")

    def any_of(self, *conditions: str) -> str:
        return reduce(lambda left, right: self.value(f"or i1 {left}, {right}"), conditions, "false")

    def negated(self, condition: str) -> str:
        return self.value(f"xor i1 {condition}, true")

    def is_null(self, pointer: str) -> str:
        return self.compare("eq", pointer, "null", "ptr")

    def api(self, result: str, function: str | int, *operands: str) -> str:
        """Call a function of Python's C API, or one at an address. An operand without a type is a pointer."""
        listed = ", ".join(each if each.split()[0] in ("i32", "i64", "double") else f"ptr {each}" for each in operands)
        call = f"call {result} {address(python_address(function) if isinstance(function, str) else function)}({listed})"
        if result != "void":
            return self.value(call)
        self.do(call)
        return ""


class ObjectWriter(NativeWriter):
    """Writes a Python callable, which takes `%args`, `%count` and `%names` as in a vectorcall.

    The user of this class writes the block "leave", to which the function jumps when Python has raised.
    """

    def __init__(self) -> None:
        super().__init__(ModuleWriter(), "define ptr @stub(ptr %self, ptr %args, i64 %count, ptr %names) nounwind")
        self._on_miss = self.label("miss")
        self._kept: list[Any] = []
        self._owned: list[str] = []

    def constant(self, value: Any) -> str:
        """Return the address of an object, which the callable keeps alive."""
        self._kept.append(value)
        return address(id(value))

    def result_of(self, function: Callable[..., Any], *arguments: str) -> str:
        """Call a Python function, and return its result. An exception leaves the callable at once."""
        vector = self.slot(f"[{len(arguments)} x ptr]")
        for position, argument in enumerate(arguments):
            self.store("ptr", argument, vector, 8 * position)
        count = f"i64 {len(arguments)}"
        result = self.own(self.api("ptr", "PyObject_Vectorcall", self.constant(function), vector, count, "null"))
        self.leave_if_null(result)
        return result

    def leave_if_null(self, reference: str) -> None:
        with self.when(self.is_null(reference)):
            self.jump("leave")

    def own(self, reference: str) -> str:
        """Keep a new reference until `drop_owned`, and return it."""
        self._owned.append(self.slot("ptr", "null"))
        self.store("ptr", reference, self._owned[-1])
        return reference

    def drop_owned(self) -> None:
        for slot in self._owned:
            self.api("void", "Py_DecRef", self.field("ptr", slot))

    def is_(self, value: str, expected: Any) -> str:
        return self.compare("eq", value, self.constant(expected), "ptr")

    def has_type(self, value: str, kind: type) -> str:
        return self.is_(self.field("ptr", value, _TYPE), kind)

    def has_length(self, sequence: str, length: int) -> str:
        return self.compare("eq", self.field("i64", sequence, _SIZE), length)

    def require(self, condition: str) -> None:
        """Unless the condition holds, skip the rest of the innermost `attempt`."""
        fine = self.label("fine")
        self.do(f"br i1 {condition}, label %{fine}, label %{self._on_miss}")
        self.start(fine)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Write a block of which a failed `require` skips the rest."""
        outer, self._on_miss = self._on_miss, self.label("miss")
        yield
        self.enter(self._on_miss)
        self._on_miss = outer

    def load(self) -> Callable[..., Any]:
        """Compile what has been written, and return it as a built-in function."""
        self.finish()
        library = loader.load_unoptimized(self.module.text(), {}, ["stub"])
        # A PyMethodDef. Python reads it while it frees the function, so it is never freed itself.
        definition = (ctypes.c_size_t * 4).from_address(_allocate(32))
        definition[:] = [ctypes.addressof(_NAME), library["stub"], _FASTCALL_WITH_KEYWORDS, 0]
        function: Callable[..., Any] = _new_function(ctypes.addressof(definition), (library, self._kept), None)
        return function
