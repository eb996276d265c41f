"""The parts of a compiled SDFG, with what it takes to load and call them. They hold no addresses."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdfgjit.cpu.machine import Machine
from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Failure

# A place in a program: the numbers of the arms of branches that lead to it, outermost first.
Arm = tuple[int, ...]
# What a module imports from the math library, and from Python's C API.
Imports = tuple[Sequence[str], Sequence[str]]


class Source(NamedTuple):
    """The compressed LLVM IR of a part. It lacks the `unoptimized` text if it may only run optimized."""

    symbol: str
    optimized: bytes
    unoptimized: bytes | None
    imports: Imports
    is_direct: bool = False  # Whether `codegen.direct` has written it, so that it needs few of LLVM's passes.

    @staticmethod
    def of(symbol: str, optimized: str, unoptimized: str | None, imports: Imports) -> Source:
        packed = zlib.compress(unoptimized.encode(), 1) if unoptimized else None
        return Source(symbol, zlib.compress(optimized.encode(), 1), packed, imports)

    def text(self, is_optimized: bool) -> str:
        return zlib.decompress(self.optimized if is_optimized else self.unoptimized or b"").decode()

    def digest(self) -> str:
        return hashlib.sha256(self.optimized + (self.unoptimized or b"")).hexdigest()


@dataclass
class Part:
    """The root, a region or a kernel, as `cpu.outlining` explains. A kernel has a recipe in place of a source."""

    digest: str  # Equal for parts that have the same code.
    source: Source | None
    recipe: bytes = b""
    variant: int = 0
    routines: Sequence[str] = ()  # Of BLAS and LAPACK. A program that lacks one must be refused before it starts.
    # The rest helps to foresee when it will run, and for how long.
    arms: set[Arm] = field(default_factory=set)  # Where it is called.
    is_chosen: bool = False  # Whether it is one of several variants.
    uses_threads: bool = False
    is_hot: bool = False  # Whether it is likely to be worth optimizing.


class FailureSite(NamedTuple):
    """A place at which a program can stop with a failure."""

    failure: Failure
    line: SourceLine | None
    condition: Expr | None  # Of a check.


@dataclass(frozen=True)
class Image:
    """A compiled SDFG, as the disk cache keeps it. `Program` loads it, and `cpu.abi` says how it is called."""

    machine: Machine
    parts: Sequence[Part]  # The first is the root. Their object code is cached apart, each under its digest.
    # What the root and the regions import, by symbol.
    objects: Mapping[str, Any]
    native_functions: Mapping[str, Any]

    arguments: Sequence[Data]
    returns: Mapping[int, Sequence[Expr | Memlet]]
    returned_data: Mapping[str, Data]
    failures: Sequence[FailureSite]
    output_words: int
