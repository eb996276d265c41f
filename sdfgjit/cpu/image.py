"""An SDFG's object code, with what it takes to load and call it. It holds no addresses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Failure


class FailureSite(NamedTuple):
    """A place at which a program can stop with a failure."""

    failure: Failure
    line: SourceLine | None
    condition: Expr | None  # Of a check.


@dataclass(frozen=True)
class Image:
    """A compiled SDFG, as the disk cache keeps it. `Program` loads it, and `cpu.abi` says how it is called."""

    code: bytes
    # What it imports besides the runtime.
    math_functions: Sequence[str]
    routines: Sequence[str]
    python_functions: Sequence[str]
    objects: Mapping[str, Any]
    native_functions: Mapping[str, Any]

    arguments: Sequence[Data]
    returns: Mapping[int, Sequence[Expr | Memlet]]
    returned_data: Mapping[str, Data]
    failures: Sequence[FailureSite]
    output_words: int
