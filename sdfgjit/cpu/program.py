"""A compiled SDFG, and the calls to it."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfgjit.cpu import abi, loader, runtime
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.module import lower
from sdfgjit.cpu.runtime.blas import routine_address
from sdfgjit.cpu.statements import ROUTINE_PREFIX
from sdfgjit.ir.data import DType, Scalar
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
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


class _Window(NamedTuple):
    owner: int
    address: int
    dtype: DType
    shape: Sequence[int]
    strides: Sequence[int]


def generate_code(sdfg: SDFG, fastmath: bool = False) -> dict[str, str]:
    module = loader.optimize(lower(sdfg, host(), fastmath).module.text(), host())
    return {"program.ll": str(module), "program.s": loader.assembly(module, host())}


class Program:
    def __init__(self, sdfg: SDFG, fastmath: bool = False) -> None:
        unit = lower(sdfg, host(), fastmath)
        code = loader.emit_object(loader.optimize(unit.module.text(), host()), host())
        routines = {ROUTINE_PREFIX + name: routine_address(name) for name in unit.routines}
        self._library = loader.load(code, {**runtime.symbols(), **unit.scalars.imports(), **routines}, [abi.ENTRY])
        self.entry_address = self._library[abi.ENTRY]
        self._entry = _Entry(self.entry_address)
        self._data, self._failures = sdfg.data, unit.failures
        self._returns = {node.exit: node.values for node in walk(sdfg.body) if isinstance(node, Return)}
        self._scalar_types = [data.dtype.type if isinstance(data, Scalar) else None for data in sdfg.arguments.values()]
        self._pack = struct.Struct("q" + "".join("16s" if kind else "Q" for kind in self._scalar_types)).pack
        outputs = [*self._returns.values(), *(failure.values for failure, _ in self._failures)]
        self.output_words = 1 + max(sum(map(abi.words, values)) for values in outputs)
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
            return Returned(status, self._decode(self._returns.get(status, ()), outputs, arguments))
        return self.failure_at(status, ctypes.addressof(outputs))

    def failure_at(self, status: int, outputs_address: int) -> Failed:
        (failure, node), outputs = self._failures[-1 - status], self._outputs.from_address(outputs_address)
        return Failed(failure, node, self._decode(failure.values, outputs, ()), bool(outputs[0]))

    def _decode(self, described: Sequence[Expr | Memlet], outputs: Any, arguments: Sequence[Any]) -> list[Any]:
        values: list[Any] = []
        windows: dict[int, dict[int, _Window]] = {}
        position = 1
        for each in described:
            if isinstance(each, Expr):
                values.append(np.frombuffer(outputs, each.dtype, 1, 8 * position)[0])
            else:
                owner, address, *rest = outputs[position : position + abi.words(each)]
                window = _Window(
                    owner, address, self._data[each.container].dtype, rest[: len(each.shape)], rest[len(each.shape) :]
                )
                windows.setdefault(owner, {})[len(values)] = window
                values.append(None)
            position += abi.words(each)
        # An array that the result has only on another path has no owner.
        windows.pop(0, None)
        for owner, group in windows.items():
            base = arguments[owner - 1] if owner < abi.FIRST_BUFFER else _adopted(list(group.values()))
            for slot, window in group.items():
                values[slot] = (
                    base if _is_all_of(window, base) else runtime.view(base, *window[1:], base.flags.writeable)
                )
        return values


def _adopted(windows: Sequence[_Window]) -> NDArray[Any]:
    """The array that owns the windows' buffer: one of them, if it covers the buffer."""
    owner, _, dtype, _, _ = windows[0]
    for _ in windows[1:]:
        runtime.release(owner)
    size = runtime.buffer_size(owner)
    for window in windows:
        if window.address == owner and math.prod(window.shape) * dtype.itemsize == size and _is_dense(window):
            return runtime.adopt(owner, *window[2:])
    return runtime.adopt(owner, dtype, [size // dtype.itemsize], [dtype.itemsize])


def _is_dense(window: _Window) -> bool:
    step = window.dtype.itemsize
    for stride, extent in sorted(zip(window.strides, window.shape, strict=True)):
        if extent > 1 and stride != step:
            return 0 in window.shape
        step *= extent
    return True


def _is_all_of(window: _Window, array: NDArray[Any]) -> bool:
    if array.shape != tuple(window.shape):
        return False
    strides = zip(window.shape, window.strides, array.strides, strict=True)
    address = ctypes.c_int64.from_address(id(array) + abi.ARRAY_DATA).value
    return address == window.address and (not array.size or all(n == 1 or a == b for n, a, b in strides))
