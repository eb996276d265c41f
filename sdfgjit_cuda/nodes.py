"""The nodes of an SDFG that is scheduled for a GPU.

A kernel's threads form groups of equal size, a power of two: one thread, part of a warp, a warp, or a block.
Its body is what each thread runs.
"""

from __future__ import annotations

from dataclasses import dataclass

from sdfgjit.ir.index import ONE, Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Counted, Loop, Node, Tasklet
from sdfgjit.ir.printer import format_expr, format_resolution
from sdfgjit.ir.resolution import Resolution
from sdfgjit.ir.runtime_calls import RuntimeCall

# A thread's place in its group, and its group's place in the kernel. No user's name can equal them.
LANE, LANES, GROUP, GROUPS = map(symbol, ("#lane", "#lanes", "#group", "#groups"))
POSITIONS = frozenset(map(str, (LANE, LANES, GROUP, GROUPS)))
# The `location` of an array in a block's shared memory, and of one that stands for a scalar.
SHARED, SLOT = (("memory", "shared"),), (("memory", "scalar"),)
# The operation (dividend, divisor, reciprocal), for numbers that are not negative. Only a kernel has it.
QUOTIENT = "quotient"
WARP = 32
# A block of this size may use all the registers that a thread can have.
BLOCK_THREADS = 256


@dataclass(frozen=True, eq=False)
class Shortcut(Branch):
    """A branch whose `otherwise` is right whatever the condition is."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Prefix(Loop):
    """Its trips depend on each other only through `carry`, which each combines with a term, in any grouping."""

    carry: Memlet
    wcr: Resolution


@dataclass(frozen=True, eq=False)
class Unrolled(Loop):
    """The arrays that its symbol indexes can live in registers."""


@dataclass(frozen=True, eq=False)
class Region(Node):
    """Work for the device that has no schedule yet. The scalars that it stores to are its own."""

    body: Body
    is_parallel: bool  # Its body is one map, for the whole device. Otherwise one group runs it.

    BODIES = ("body",)

    @property
    def caption(self) -> str:
        return f"region of {'the device' if self.is_parallel else 'one group'}"


@dataclass(frozen=True, eq=False)
class Kernel(Node):
    groups: Index
    lanes: Index
    most_lanes: int
    body: Body

    BODIES = ("body",)

    @property
    def caption(self) -> str:
        return f"kernel of {self.groups} " + ("threads" if self.lanes is ONE else f"groups of {self.lanes} threads")


@dataclass(frozen=True, eq=False)
class Spread(Counted):
    """A thread's share of a map. If it `is_joined`, the lanes of a group go on together after it."""

    step: Index
    is_joined: bool = False
    unroll: int = 1

    @property
    def caption(self) -> str:
        return f"spread {self.symbol} in {self.start}:{self.stop}:{self.step}"


@dataclass(frozen=True, eq=False)
class Barrier(Node):
    """Waits for the group, and makes its stores visible to it."""

    @property
    def caption(self) -> str:
        return "barrier"


@dataclass(frozen=True, eq=False)
class Atomic(Tasklet):
    """An update that other threads may make at the same time."""

    @property
    def caption(self) -> str:
        return f"atomic {self.output} <{format_resolution(self.wcr or '')}>= {format_expr(self.value)}"


@dataclass(frozen=True, eq=False)
class Combine(Node):
    """Gives each lane's scalar the combination of those of all the group's lanes."""

    scalar: Memlet
    wcr: Resolution

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.scalar,)

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.scalar,)

    @property
    def caption(self) -> str:
        return f"combine {self.scalar} across lanes with {format_resolution(self.wcr)}"


@dataclass(frozen=True, eq=False)
class Scan(Combine):
    """Gives each lane's scalar the `carry` combined with those of the earlier lanes. The carry takes in them all."""

    carry: Memlet

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return self.scalar, self.carry

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return self.scalar, self.carry

    @property
    def caption(self) -> str:
        return f"scan {self.scalar} across lanes with {format_resolution(self.wcr)}, from {self.carry}"


@dataclass(frozen=True, eq=False)
class Fetch(Tasklet):
    """Waits for the device, and reads one of its numbers into a scalar of the host."""

    @property
    def caption(self) -> str:
        return f"{self.output} = fetch {format_expr(self.value)}"


@dataclass(frozen=True, eq=False)
class StreamCall(RuntimeCall):
    """Its function gets the device's own arrays, and queues work on the current stream."""


@dataclass(frozen=True, eq=False)
class CopyIn(Node):
    """Brings an argument to the device, unless it is there. Those that are stored to go back when the call ends."""

    argument: Memlet
    is_overwritten: bool = False  # The device has just stored all its elements, so there is nothing to bring.

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.argument,)

    @property
    def caption(self) -> str:
        return f"{'adopt' if self.is_overwritten else 'copy in'} {self.argument.container}"


@dataclass(frozen=True, eq=False)
class Graph(Node):
    """Records the launches of its body, and runs them `replays` times."""

    replays: Index
    body: Body

    BODIES = ("body",)

    @property
    def caption(self) -> str:
        return f"graph replayed {self.replays} times"
