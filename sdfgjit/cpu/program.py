"""A loaded image, and the calls to it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgjit.cpu import abi, loader, runtime
from sdfgjit.cpu.image import FailureSite, Image
from sdfgjit.cpu.outputs import OutputReader, failure_values
from sdfgjit.cpu.runtime.blas import routine_address
from sdfgjit.cpu.runtime.capi import python_address
from sdfgjit.cpu.runtime.libm import address_of
from sdfgjit.ir.data import Scalar

_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p)


class Returned(NamedTuple):
    exit: int
    values: Sequence[Any]


@dataclass(frozen=True)
class Failed:
    site: FailureSite
    values: Sequence[Any]
    has_written_arguments: bool


class Program:
    def __init__(self, image: Image) -> None:
        imports = dict(runtime.symbols())
        imports |= {name: address for name in image.math_functions if (address := address_of(name))}
        imports |= {abi.ROUTINE_PREFIX + name: routine_address(name) for name in image.routines}
        imports |= {name: python_address(name) for name in image.python_functions}
        imports |= {name: id(value) for name, value in image.objects.items()}
        imports |= {name: function.address for name, function in image.native_functions.items()}
        self._library, self.image = loader.load(image.code, imports, [abi.ENTRY]), image
        self.entry_address = self._library[abi.ENTRY]
        self._entry, self._failures = _Entry(self.entry_address), image.failures
        self._readers = {exit: OutputReader(values, image.returned_data) for exit, values in image.returns.items()}
        self._scalar_types = [data.dtype.type if isinstance(data, Scalar) else None for data in image.arguments]
        self._pack = struct.Struct("q" + "".join("16s" if kind else "Q" for kind in self._scalar_types)).pack
        self._outputs = ctypes.c_int64 * image.output_words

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
        site, outputs = self._failures[-1 - status], self._outputs.from_address(outputs_address)
        return Failed(site, failure_values(site.failure, outputs), bool(outputs[0]))
