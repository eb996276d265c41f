"""Writes a native function that works on Python's objects. It holds addresses, so it serves one process."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sdfgjit.cpu import loader
from sdfgjit.cpu.codegen.writer import FunctionWriter, ModuleWriter
from sdfgjit.cpu.runtime.capi import python_address

_FASTCALL_WITH_KEYWORDS = 0x82
_NAME = ctypes.create_string_buffer(b"gate")
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawMalloc", ctypes.pythonapi))
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
# Byte offsets in Python's objects, fixed by its ABI.
_TYPE, _SIZE = object.__basicsize__ - 8, object.__basicsize__
PAYLOAD = object.__basicsize__


class ObjectWriter(FunctionWriter):
    """The function takes `%args`, `%count` and `%names` as in a vectorcall."""

    def __init__(self) -> None:
        super().__init__(ModuleWriter(), "define ptr @gate(ptr %self, ptr %args, i64 %count, ptr %names) nounwind")
        self.on_miss = self.label("miss")
        self._kept: list[Any] = []
        self._owned: list[str] = []

    def constant(self, value: Any) -> str:
        self._kept.append(value)
        return address(id(value))

    def api(self, result: str, function: str | int, *operands: str) -> str:
        """Call a function of Python's C API, or one at an address. An operand without a type is a pointer."""
        listed = ", ".join(each if each.split()[0] in ("i32", "i64", "double") else f"ptr {each}" for each in operands)
        call = f"call {result} {address(python_address(function) if isinstance(function, str) else function)}({listed})"
        if result != "void":
            return self.value(call)
        self.do(call)
        return ""

    def call(self, function: str, *arguments: str) -> str:
        """A new reference to the result of a Python callable, or null."""
        vector = self.slot(f"[{len(arguments)} x ptr]")
        for position, argument in enumerate(arguments):
            self.do(f"store ptr {argument}, ptr {self.at(vector, 8 * position)}")
        return self.api("ptr", "PyObject_Vectorcall", function, vector, f"i64 {len(arguments)}", "null")

    def own(self, reference: str) -> str:
        """Keep a new reference until `drop_owned`."""
        self._owned.append(slot := self.slot("ptr", "null"))
        self.do(f"store ptr {reference}, ptr {slot}")
        return reference

    def drop_owned(self) -> None:
        for slot in self._owned:
            self.api("void", "Py_DecRef", self.field("ptr", slot, 0))

    def put(self, slot: str, pointer: str) -> None:
        self.do(f"store ptr {pointer}, ptr {slot}")

    def at(self, pointer: str, offset: int) -> str:
        return self.value(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def field(self, type_: str, pointer: str, offset: int) -> str:
        return self.value(f"load {type_}, ptr {self.at(pointer, offset)}")

    def equals(self, type_: str, left: str, right: str | int) -> str:
        return self.value(f"icmp eq {type_} {left}, {right}")

    def is_(self, value: str, expected: Any) -> str:
        return self.equals("ptr", value, self.constant(expected))

    def has_type(self, value: str, kind: type) -> str:
        return self.is_(self.field("ptr", value, _TYPE), kind)

    def has_length(self, sequence: str, length: int) -> str:
        return self.equals("i64", self.field("i64", sequence, _SIZE), length)

    def is_present(self, pointer: str) -> str:
        return self.value(f"icmp ne ptr {pointer}, null")

    def require(self, condition: str) -> None:
        self.do(f"br i1 {condition}, label %{(fine := self.label('fine'))}, label %{self.on_miss}")
        self.start(fine)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A requirement that fails in here skips the rest of the block."""
        outer, self.on_miss = self.on_miss, self.label("miss")
        yield
        self.enter(self.on_miss)
        self.on_miss = outer

    def load(self) -> Callable[..., Any]:
        self.finish()
        library = loader.load_unoptimized(self.module.text(), {}, ["gate"])
        # Python reads this definition while it frees the function, so it is never freed itself.
        definition = (ctypes.c_size_t * 4).from_address(_allocate(32))
        definition[:] = [ctypes.addressof(_NAME), library["gate"], _FASTCALL_WITH_KEYWORDS, 0]
        function: Callable[..., Any] = _new_function(ctypes.addressof(definition), (library, self._kept), None)
        return function


def address(number: int) -> str:
    return f"inttoptr (i64 {number} to ptr)"
