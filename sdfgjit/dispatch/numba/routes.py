"""A route is native code that takes a frame to one specialization: `outcome = route(arguments, results)`."""

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.cpu import abi, loader
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.writer import ModuleWriter
from sdfgjit.dispatch.native.writer import NativeWriter, address
from sdfgjit.dispatch.numba import exceptions
from sdfgjit.dispatch.numba.forms import ARRAY_HEAD_WORDS, Form, filled, flattened, placed, words
from sdfgjit.dispatch.numba.layouts import array_like, scalar_like
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.ir.data import Scalar

_Report = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)
_HEADER_WORDS = 1 + max(abi.ARRAY_DATA, abi.ARRAY_SHAPE, abi.ARRAY_STRIDES) // 8


class Outcome(IntEnum):
    """What a route returns."""

    DONE = 0
    NEEDS_PYTHON = 1
    RAISED = 2


class _Position(NamedTuple):
    """Stands for a leaf of the arguments, to see which of them a source reads."""

    number: int


class Route:
    """The code of one route. `next` holds the address of the route to try if this one does not fit, or null."""

    def __init__(self, member: Specialization, forms: tuple[Form, Form], arguments: Any, threads: int) -> None:
        """Compile a route for calls that are like `arguments`. `forms` are those of the arguments and the result."""
        self.member, self.next = member, ctypes.c_void_p()
        self._given, self._wanted = (list(placed(form)) for form in forms)
        numbers = count()
        positions = filled(forms[0], lambda _: _Position(next(numbers)))
        # Globals are read now. A view keeps the shape that one has, whatever becomes of the original.
        self._read = [source((positions,)) for source in member.trace.sources.values()]
        self._inputs = [each.view() if isinstance(each, np.ndarray) else each for each in self._read]
        self._report = _Report(lambda *outcome: exceptions.hold(member.native.failure_at(*outcome).exception()))

        self._out = NativeWriter(ModuleWriter(), "define i64 @route(ptr %arguments, ptr %results) nounwind")
        self._write(flattened(forms[0], arguments), threads)
        code = loader.emit_object(loader.optimize(self._out.module.text(), host()), host())
        self._library = loader.load(code, {}, ["route"])
        self.address = self._library["route"]

    def is_current(self, arguments: tuple[Any, ...]) -> bool:
        """Return whether the globals are still those that the route was made with."""
        traced = self.member.trace
        return all(guard.holds((arguments,)) for guard in traced.guards) and all(
            isinstance(read, _Position) or source((arguments,)) is read
            for source, read in zip(traced.sources.values(), self._read, strict=True)
        )

    def _write(self, examples: Sequence[Any], threads: int) -> None:
        """Write the route: test the arguments, call the program, and otherwise go on to the next route."""
        out, program = self._out, self.member.native
        out.do(f"br i1 {self._arguments_fit(examples)}, label %call, label %miss")

        out.start("call")
        inputs, outputs = self._pack_inputs(threads), out.slot(f"[{program.image.output_words} x i64]")
        status = out.api("i64", program.entry_address, inputs, outputs)
        with out.when(out.compare("sge", status, 0)):
            self._unpack_outputs(outputs)
            out.jump("done")
        # Until something is written, the call can be made again: by another route, or by Python, which raises.
        is_untouched = out.compare("eq", out.field("i64", outputs), 0)
        out.do(f"br i1 {is_untouched}, label %miss, label %raise")

        out.start("raise")
        out.api("void", ctypes.cast(self._report, ctypes.c_void_p).value or 0, f"i64 {status}", outputs)
        out.do(f"ret i64 {Outcome.RAISED}")
        out.start("done")
        out.do(f"ret i64 {Outcome.DONE}")

        out.start("miss")
        following = out.value(f"load atomic ptr, ptr {address(ctypes.addressof(self.next))} acquire, align 8")
        with out.when(out.negated(out.is_null(following))):
            out.do(f"ret i64 {out.value(f'tail call i64 {following}(ptr %arguments, ptr %results)')}")
            out.start("returned")
        out.do(f"ret i64 {Outcome.NEEDS_PYTHON}")
        out.finish()

    def _arguments_fit(self, examples: Sequence[Any]) -> str:
        """Write the test that each leaf in the frame is like its example, and return its outcome."""
        out, tests = self._out, []
        for (leaf, offset), example in zip(self._given, examples, strict=True):
            if leaf.rank is None:
                tests.append(scalar_like(out, example, out.offset("%arguments", offset)))
            else:
                _, first, *axes = self._words("%arguments", offset, words(leaf))
                tests.append(array_like(out, example, first, [*zip(axes[: leaf.rank], axes[leaf.rank :], strict=True)]))
        return out.all_of(*tests)

    def _pack_inputs(self, threads: int) -> str:
        """Fill the program's inputs from the frame and the globals, and return their address."""
        packed: list[Any] = [threads]
        for data, given in zip(self.member.trace.sdfg.arguments.values(), self._inputs, strict=True):
            if isinstance(given, _Position) and isinstance(data, Scalar):
                packed += self._words("%arguments", self._given[given.number][1], abi.SCALAR_WORDS)
            elif isinstance(given, _Position):
                packed.append(self._header(self._given[given.number][1], len(data.shape)))
            elif isinstance(data, Scalar):
                padded = data.dtype.type(given).tobytes().ljust(8 * abi.SCALAR_WORDS, b"\0")
                packed.extend(np.frombuffer(padded, np.int64))
            else:
                packed.append(id(given))
        inputs = self._out.slot(f"[{len(packed)} x i64]")
        self._store_words(packed, inputs, 0)
        return inputs

    def _header(self, offset: int, rank: int) -> str:
        """Return the address, as a word, of as much of a NumPy array object as an entry point reads."""
        out, shape = self._out, offset + 8 * ARRAY_HEAD_WORDS
        header = out.slot(f"[{_HEADER_WORDS} x i64]")
        out.store("i64", out.field("i64", "%arguments", offset + 8), header, abi.ARRAY_DATA)
        out.store("ptr", out.offset("%arguments", shape), header, abi.ARRAY_SHAPE)
        out.store("ptr", out.offset("%arguments", shape + 8 * rank), header, abi.ARRAY_STRIDES)
        return out.value(f"ptrtoint ptr {header} to i64")

    def _unpack_outputs(self, outputs: str) -> None:
        """Copy the program's outputs, which are those of `results.outputs_of`, to the frame of the results."""
        source = 8
        for leaf, offset in self._wanted:
            *values, shift = self._words(outputs, source, words(leaf) + 1)
            if leaf.rank is not None:
                values[:2] = self._owner(values[0]), self._out.value(f"add i64 {values[1]}, {shift}")
            self._store_words(values, "%results", offset)
            source += 8 * (words(leaf) + abi.SCALAR_WORDS)

    def _owner(self, in_program: str) -> str:
        """Return a result's owner as a frame numbers it, given how the program does."""
        owner = in_program
        for number, given in enumerate(self._inputs, 1):
            if isinstance(given, (_Position, np.ndarray)):
                in_frame = given.number + 1 if isinstance(given, _Position) else 0
                is_this = self._out.compare("eq", in_program, number)
                owner = self._out.value(f"select i1 {is_this}, i64 {in_frame}, i64 {owner}")
        return owner

    def _words(self, base: str, offset: int, count: int) -> list[str]:
        return [self._out.field("i64", base, offset + 8 * k) for k in range(count)]

    def _store_words(self, values: Sequence[Any], base: str, offset: int) -> None:
        for k, value in enumerate(values):
            self._out.store("i64", value, base, offset + 8 * k)
