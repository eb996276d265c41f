"""The nodes of an SDFG that is scheduled for an FPGA.

A dataflow region is a `Concurrent`. Its streams carry *words* of `lanes` elements. An array's storage is DEVICE for
global memory, STACK for on-chip memory, and REGISTER for one register an element.
"""

from dataclasses import dataclass

from sdfgjit.ir.bodies import find, perfect_nest
from sdfgjit.ir.data import Data, Scalar, Storage
from sdfgjit.ir.index import Index
from sdfgjit.ir.interning import derived
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Counted, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_fpga.tuning import ADDITION_LATENCY

# In an on-chip array's `location`, the promise that no element is touched twice within so many iterations.
SPACED = ("distance", ADDITION_LATENCY)


@dataclass(frozen=True, eq=False)
class Kernel(Node):
    """One launch.

    `arrays` are the host's, each with its dense layout on the device. Those in `fresh` are not copied in. `scratch` has
    the buffers that only the kernel uses, each with its largest size in elements.
    """

    body: Body
    arrays: tuple[tuple[str, Data], ...] = ()
    fresh: frozenset[str] = frozenset()
    scratch: tuple[tuple[str, Index], ...] = ()
    scalars_in: tuple[str, ...] = ()
    scalars_out: tuple[str, ...] = ()

    BODIES = ("body",)

    caption = "kernel"


@dataclass(frozen=True, eq=False)
class Offload(Branch):
    """A launch, or else the same work on the host: if one of its loops is empty, a sum is short or arrays overlap."""


@dataclass(frozen=True, eq=False)
class Pipelined(Loop):
    """A loop that starts an iteration each cycle, if it can. It is flattened with those within, `levels` in all."""

    levels: int = 1

    @property
    def scopes(self) -> list[Counted]:
        """This loop and those that are flattened into it."""
        return perfect_nest(self)[0][: self.levels]

    @property
    def caption(self) -> str:
        flattened = f", flattened over {self.levels} levels" if self.levels > 1 else ""
        return f"pipelined {self.symbol} in {self.start}:{self.stop}{flattened}"


@dataclass(frozen=True, eq=False)
class Unrolled(Map):
    """A map in which each iteration has hardware of its own."""


@dataclass(frozen=True, eq=False)
class Transfer(Node):
    """A move of words from the stream `source` to the stream `target`. Where one is None, `memory` stands for it."""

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
    """A move of one word, into or out of registers."""


@dataclass(frozen=True, eq=False)
class Burst(Transfer):
    """A move of the whole port words that hold contiguous elements of global memory."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Gearbox(Transfer):
    """A conversion between a burst from the address `first`, and words of another width in which each row starts one.

    If it `packs`, the burst is its target, and otherwise its source.
    """

    first: Index
    rows: Index
    columns: Index
    packs: bool


@dataclass(frozen=True, eq=False)
class Move(Node):
    """A copy of one word between on-chip arrays."""

    output: Memlet
    input: Memlet

    READS = ("input",)
    WRITES = ("output",)

    @property
    def caption(self) -> str:
        return f"{self.output} = {self.input}"


def is_global(data: Data) -> bool:
    """Whether a container of a kernel's is in global memory, rather than on the chip."""
    return not isinstance(data, Scalar) and data.storage not in (Storage.STACK, Storage.REGISTER)


def descriptors(kernel: Kernel, sdfg: SDFG) -> dict[str, Data]:
    """Return the descriptors as the kernel has them, which may differ from the host's in layout and storage."""
    allocated = {node.container: node.data for node in find(Alloc, kernel.body)}
    return {**sdfg.data, **dict(kernel.arrays), **allocated}
