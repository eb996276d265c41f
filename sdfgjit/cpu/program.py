"""A compiled SDFG, and the calls to it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgjit.cpu import abi, loader, runtime
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.module import lower
from sdfgjit.cpu.outputs import OutputReader, failure_values
from sdfgjit.cpu.runtime.blas import routine_address
from sdfgjit.cpu.statements import ROUTINE_PREFIX
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.nodes import Failure, Node, Return, walk
from sdfgjit.ir.sdfg import SDFG

_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p)


class Returned(NamedTuple):
    exit: int
    values: Sequence[Any]


@dataclass(frozen=True)
class Failed:
    failure: Failure
    node: Node | None
    values: Sequence[Any]
    has_written_arguments: bool


def generate_code(sdfg: SDFG, fastmath: bool = False) -> dict[str, str]:
    module = loader.optimize(lower(sdfg, host(), fastmath).module.text(), host())
    return {"program.ll": str(module), "program.s": loader.assembly(module, host())}


class Program:
    def __init__(self, sdfg: SDFG, fastmath: bool = False) -> None:
        unit = lower(sdfg, host(), fastmath)
        code = loader.emit_object(loader.optimize(unit.module.text(), host()), host())
        routines = {ROUTINE_PREFIX + name: routine_address(name) for name in unit.routines}
        imports = {**runtime.symbols(), **unit.scalars.imports(), **routines, **unit.addresses}
        self._library, self._objects = loader.load(code, imports, [abi.ENTRY]), unit.objects
        self.entry_address = self._library[abi.ENTRY]
        self._entry, self._failures = _Entry(self.entry_address), unit.failures
        returns = {node.exit: node.values for node in walk(sdfg.body) if isinstance(node, Return)}
        self._readers = {exit: OutputReader(values, sdfg.data) for exit, values in ({0: ()} | returns).items()}
        self._scalar_types = [data.dtype.type if isinstance(data, Scalar) else None for data in sdfg.arguments.values()]
        self._pack = struct.Struct("q" + "".join("16s" if kind else "Q" for kind in self._scalar_types)).pack
        outputs: list[Sequence[Any]] = [(), *(failure.values for failure, _ in self._failures)]
        outputs += [node.values for node in walk(sdfg.bodies) if isinstance(node, Return)]
        self.output_words = 2 + max(sum(map(abi.words, values)) for values in outputs)
        self._outputs = ctypes.c_int64 * self.output_words

    def __call__(self, arguments: Sequence[Any], threads: int) -> Returned | Failed:
        """The arguments are in the SDFG's order, and have its dtypes and layouts."""
        words = [
            bytes(kind(value).data) if kind else id(value)
            for kind, value in zip(self._scalar_types, arguments, strict=True)
        ]
        outputs = self._outputs()
        status = self._entry(self._pack(threads, *words), outputs)
        if status >= 0:
            return Returned(status, self._readers[status](outputs, arguments))
        return self.failure_at(status, ctypes.addressof(outputs))

    def failure_at(self, status: int, outputs_address: int) -> Failed:
        (failure, node), outputs = self._failures[-1 - status], self._outputs.from_address(outputs_address)
        return Failed(failure, node, failure_values(failure, outputs), bool(outputs[0]))
