"""A route is native code that takes a frame to one specialization: `outcome = route(arguments, results)`."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.cpu import abi, loader
from sdfgjit.cpu.codegen.writer import FunctionWriter, ModuleWriter
from sdfgjit.cpu.machine import host
from sdfgjit.dispatch.numba import exceptions
from sdfgjit.dispatch.numba.forms import ARRAY_HEAD_WORDS, Form, Leaf, filled, flattened, leaves, words
from sdfgjit.dispatch.numba.layouts import Conditions
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.ir.data import Scalar

_Report = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)
_HEADER_WORDS = 1 + max(abi.ARRAY_DATA, abi.ARRAY_SHAPE, abi.ARRAY_STRIDES) // 8


class Outcome(IntEnum):
    DONE = 0
    NEEDS_PYTHON = 1
    RAISED = 2


class _Position(NamedTuple):
    """Stands for a leaf of the arguments, to see which of them a source reads."""

    number: int


class Route:
    """`next` holds the address of the route to try if this one does not fit, or null."""

    def __init__(self, member: Specialization, forms: tuple[Form, Form], arguments: Any, threads: int) -> None:
        self.member, self.next = member, ctypes.c_void_p()
        self._argument_leaves, self._result_leaves = (list(leaves(form)) for form in forms)
        numbers = count()
        positions = filled(forms[0], lambda _: _Position(next(numbers)))
        # Globals are read now. A view keeps the shape that one has, whatever becomes of the original.
        self._read = [source((positions,)) for source in member.trace.sources.values()]
        self._inputs = [each.view() if isinstance(each, np.ndarray) else each for each in self._read]
        self._report = _Report(lambda status, outputs: exceptions.hold_failure(member.native, status, outputs))

        self._out = FunctionWriter(ModuleWriter(), "define i64 @route(ptr %arguments, ptr %results) nounwind")
        self._write(flattened(forms[0], arguments), threads)
        code = loader.emit_object(loader.optimize(self._out.module.text(), host()), host())
        self._library = loader.load(code, {}, ["route"])
        self.address = self._library["route"]

    def is_current(self, arguments: tuple[Any, ...]) -> bool:
        """Whether the globals are still those that it was made with."""
        traced = self.member.trace
        return all(watch.holds((arguments,)) for watch in traced.guards) and all(
            isinstance(read, _Position) or source((arguments,)) is read
            for source, read in zip(traced.sources.values(), self._read, strict=True)
        )

    def _write(self, examples: Sequence[Any], threads: int) -> None:
        out, program = self._out, self.member.native
        starts = _starts(self._argument_leaves)
        out.do(f"br i1 {self._arguments_fit(examples, starts)}, label %call, label %miss")

        out.start("call")
        inputs, outputs = self._pack_inputs(starts, threads), out.slot(f"[{program.image.output_words} x i64]")
        status = out.value(f"call i64 {_pointer(program.entry_address)}(ptr {inputs}, ptr {outputs})")
        with out.when(out.value(f"icmp sge i64 {status}, 0")):
            self._unpack_outputs(outputs)
            out.jump("done")
        # Until something is written, the call can be made again: by another route, or by Python, which raises.
        out.do(f"br i1 {out.value(f'icmp eq i64 {self._load(outputs, 0)}, 0')}, label %miss, label %raise")

        out.start("raise")
        report = ctypes.cast(self._report, ctypes.c_void_p).value or 0
        out.do(f"call void {_pointer(report)}(i64 {status}, ptr {outputs})")
        out.do(f"ret i64 {Outcome.RAISED}")
        out.start("done")
        out.do(f"ret i64 {Outcome.DONE}")

        out.start("miss")
        following = out.value(f"load atomic ptr, ptr {_pointer(ctypes.addressof(self.next))} acquire, align 8")
        with out.when(out.value(f"icmp ne ptr {following}, null")):
            out.do(f"ret i64 {out.value(f'tail call i64 {following}(ptr %arguments, ptr %results)')}")
            out.start("returned")
        out.do(f"ret i64 {Outcome.NEEDS_PYTHON}")
        out.finish()

    def _arguments_fit(self, examples: Sequence[Any], starts: Sequence[int]) -> str:
        conditions, tests = Conditions(self._out), []
        for leaf, example, start in zip(self._argument_leaves, examples, starts, strict=True):
            if leaf.rank is None:
                tests.append(conditions.scalar_like(example, self._word("%arguments", start)))
            else:
                _, address, *axes = (self._load("%arguments", start + k) for k in range(words(leaf)))
                tests.append(conditions.array_like(example, address, axes[: leaf.rank], axes[leaf.rank :]))
        return conditions.all_of(tests)

    def _pack_inputs(self, starts: Sequence[int], threads: int) -> str:
        packed = [f"i64 {threads}"]
        for data, given in zip(self.member.trace.sdfg.arguments.values(), self._inputs, strict=True):
            if isinstance(given, _Position) and isinstance(data, Scalar):
                packed += [f"i64 {self._load('%arguments', starts[given.number] + k)}" for k in range(abi.SCALAR_WORDS)]
            elif isinstance(given, _Position):
                packed.append(f"ptr {self._header(starts[given.number], len(data.shape))}")
            elif isinstance(data, Scalar):
                padded = data.dtype.type(given).tobytes().ljust(8 * abi.SCALAR_WORDS, b"\0")
                packed += [f"i64 {word}" for word in np.frombuffer(padded, np.int64)]
            else:
                packed.append(f"i64 {id(given)}")
        inputs = self._out.slot(f"[{len(packed)} x i64]")
        for position, word in enumerate(packed):
            self._store(word, inputs, position)
        return inputs

    def _header(self, start: int, rank: int) -> str:
        """As much of a NumPy array object as an entry point reads."""
        header, shape = self._out.slot(f"[{_HEADER_WORDS} x i64]"), start + ARRAY_HEAD_WORDS
        self._store(f"i64 {self._load('%arguments', start + 1)}", header, abi.ARRAY_DATA // 8)
        self._store(f"ptr {self._word('%arguments', shape)}", header, abi.ARRAY_SHAPE // 8)
        self._store(f"ptr {self._word('%arguments', shape + rank)}", header, abi.ARRAY_STRIDES // 8)
        return header

    def _unpack_outputs(self, outputs: str) -> None:
        """The outputs are those of `results.outputs_of`."""
        source = 1
        for leaf, start in zip(self._result_leaves, _starts(self._result_leaves), strict=True):
            values = [self._load(outputs, source + k) for k in range(words(leaf) + 1)]
            offset = values.pop()
            if leaf.rank is not None:
                values[:2] = self._owner(values[0]), self._out.value(f"add i64 {values[1]}, {offset}")
            for position, value in enumerate(values, start):
                self._store(f"i64 {value}", "%results", position)
            source += words(leaf) + abi.SCALAR_WORDS

    def _owner(self, in_program: str) -> str:
        owner = in_program
        for number, given in enumerate(self._inputs, 1):
            if not isinstance(given, (_Position, np.ndarray)):
                continue
            in_frame = given.number + 1 if isinstance(given, _Position) else 0
            is_this = self._out.value(f"icmp eq i64 {in_program}, {number}")
            owner = self._out.value(f"select i1 {is_this}, i64 {in_frame}, i64 {owner}")
        return owner

    def _word(self, base: str, position: int) -> str:
        return self._out.value(f"getelementptr i64, ptr {base}, i64 {position}")

    def _load(self, base: str, position: int) -> str:
        return self._out.value(f"load i64, ptr {self._word(base, position)}")

    def _store(self, typed_value: str, base: str, position: int) -> None:
        self._out.do(f"store {typed_value}, ptr {self._word(base, position)}")


def _starts(frame: Sequence[Leaf]) -> list[int]:
    return [sum(map(words, frame[:position])) for position in range(len(frame))]


def _pointer(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"
