"""A loaded image, and the calls to it."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgjit.cpu.image import FailureSite, Image
from sdfgjit.cpu.outputs import OutputReader, failure_values
from sdfgjit.cpu.tiers.table import Table
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.nodes import Outcome

_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p)


class Returned(NamedTuple):
    """The outcome of a call that has reached the `Return` with this `exit`."""

    exit: int
    values: Sequence[Any]


@dataclass(frozen=True)
class Failed:
    """The outcome of a call that has stopped at a guard, a check, a `Raise` or a callback's exception.

    `values` are the numbers for the failure's message, or else the exception. A call that has not written to its
    arguments can be made again.
    """

    site: FailureSite
    values: Sequence[Any]
    has_written_arguments: bool

    def exception(self) -> BaseException:
        """Return the exception to raise. Raise it without naming it, or its frame will keep the arguments alive."""
        failure, line, _ = self.site
        if failure.outcome is Outcome.PROPAGATE:
            raised: BaseException = self.values[0]
            return raised
        error = failure.exception(failure.message.format(*self.values)) if failure.message else failure.exception()
        if line:
            error.add_note(f"raised by compiled code for {line}: {line.text}")
        return error


class Program:
    """An image that is linked into this process. Its code stays mapped for as long as this object lives."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.table = Table(image)
        self._entry = _Entry(self.entry_address)
        self._readers = {exit: OutputReader(values, image.returned_data) for exit, values in image.returns.items()}
        self._scalar_types = [data.dtype.type if isinstance(data, Scalar) else None for data in image.arguments]
        self._pack = struct.Struct("q" + "".join("16s" if kind else "Q" for kind in self._scalar_types)).pack
        self._outputs = ctypes.c_int64 * image.output_words

    @property
    def entry_address(self) -> int:
        """The address of the best code so far. It stays valid, and leads on to any better."""
        return self.table.entry_address

    def __call__(self, arguments: Sequence[Any], threads: int) -> Returned | Failed:
        """Run the program. The arguments are in the SDFG's order, and have its dtypes and layouts."""
        words = [
            bytes(kind(value).data) if kind else id(value)
            for kind, value in zip(self._scalar_types, arguments, strict=True)
        ]
        outputs = self._outputs()
        if self.table.calls_to_review:
            with self.table.reviewing():
                status = self._entry(self._pack(threads, *words), outputs)
        else:
            status = self._entry(self._pack(threads, *words), outputs)
        if status >= 0:
            return Returned(status, self._readers[status](outputs, arguments))
        return self.failure_at(status, ctypes.addressof(outputs))

    def failure_at(self, status: int, outputs_address: int) -> Failed:
        """Return the outcome for a negative status, given the address of the outputs that the program has filled."""
        site = self.image.failures[-1 - status]
        outputs = self._outputs.from_address(outputs_address)
        return Failed(site, failure_values(site.failure, outputs), bool(outputs[0]))
