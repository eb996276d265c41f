"""The nodes of an SDFG that is scheduled for an FPGA.

A dataflow region is a `Concurrent`. Its streams carry words of `lanes` elements. An array's storage is DEVICE for
global memory, STACK for on-chip memory, and REGISTER for one register an element.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array, Data, DType, Storage
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.interning import derived
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG

# The cycles that a floating-point addition may take. What a loop updates has to rest for so many iterations.
LATENCY = 8
# In an on-chip array's location: no element is touched twice within `LATENCY` iterations.
RESTS = ("distance", LATENCY)


@dataclass(frozen=True, eq=False)
class Kernel(Node):
    """One launch. `arrays` are the host's, with their dense layouts on the device; those in `fresh` are not copied in.

    `scratch` has the buffers that only it uses, with their largest sizes.
    """

    body: Body
    arrays: tuple[tuple[str, Data], ...] = ()
    fresh: frozenset[str] = frozenset()
    scratch: tuple[tuple[str, Index], ...] = ()
    scalars_in: tuple[str, ...] = ()
    scalars_out: tuple[str, ...] = ()

    BODIES = ("body",)

    @property
    def caption(self) -> str:
        return "kernel"


@dataclass(frozen=True, eq=False)
class Offload(Branch):
    """A launch; or the same work on the host, if one of its loops is empty, a sum is short or its arrays overlap."""


@dataclass(frozen=True, eq=False)
class Pipelined(Loop):
    """It starts an iteration each cycle, if it can. It and the loops within, `levels` in all, are one flat loop."""

    levels: int = 1

    @property
    def caption(self) -> str:
        flattened = f", flattened over {self.levels} levels" * (self.levels > 1)
        return f"pipelined {self.symbol} in {self.start}:{self.stop}{flattened}"


@dataclass(frozen=True, eq=False)
class Unrolled(Map):
    """Each iteration has hardware of its own."""

    @property
    def caption(self) -> str:
        return f"unrolled {self.symbol} in {self.start}:{self.stop}"


@dataclass(frozen=True, eq=False)
class Transfer(Node):
    """Moves words between streams, or between a stream and `memory`."""

    source: str | None
    target: str | None
    memory: Memlet | None = None

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.memory,) if self.memory and not self.source else ()

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.memory,) if self.memory and self.source else ()

    @property
    def caption(self) -> str:
        return f"{type(self).__name__.lower()} {self.source or self.memory} to {self.target or self.memory}"


@dataclass(frozen=True, eq=False)
class Word(Transfer):
    """One word, into or out of registers."""


@dataclass(frozen=True, eq=False)
class Burst(Transfer):
    """The whole port words that hold contiguous elements of global memory."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Gearbox(Transfer):
    """Between a burst from the address `first`, and words of another width in which each row starts a word."""

    first: Index
    rows: Index
    columns: Index
    packs: bool


@dataclass(frozen=True, eq=False)
class Move(Node):
    """Copies one word between on-chip arrays."""

    output: Memlet
    input: Memlet

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.input,)

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.output,)

    @property
    def caption(self) -> str:
        return f"{self.output} = {self.input}"


def on_chip(name: str, dtype: DType, size: int, lanes: int, line: SourceLine | None, rests: bool = False) -> Alloc:
    """`lanes` neighbouring elements can be accessed at once."""
    storage = Storage.REGISTER if size == lanes else Storage.STACK
    data = replace(Array.dense(dtype, [as_index(size)]), storage=storage, location=(("banks", lanes), *[RESTS] * rests))
    return Alloc(name, data, line=line)


def is_on_chip(data: Data) -> bool:
    return data.storage in (Storage.STACK, Storage.REGISTER)


def descriptors(kernel: Kernel, sdfg: SDFG) -> dict[str, Data]:
    """As the kernel has them, and not the host."""
    allocated = {node.container: node.data for node in walk(kernel.body) if isinstance(node, Alloc)}
    return {**sdfg.data, **dict(kernel.arrays), **allocated}


def use_counts(body: Body) -> Counter[str]:
    """A container is private to a part of a body if the part has all its uses."""
    return Counter(memlet.container for node in walk(body) for memlet in node.inputs + node.outputs)
