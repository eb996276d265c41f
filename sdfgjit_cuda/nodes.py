"""The nodes of an SDFG that is scheduled for a GPU.

A kernel's threads form *groups* of equal size, a power of two: one thread, part of a warp, a warp, or a block. The
threads of a group are its *lanes*. A kernel's body is what each thread runs.
"""

from dataclasses import dataclass
from typing import ClassVar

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
# The threads of a block. One of this size may use all the registers that a thread can have.
BLOCK_THREADS = 256


@dataclass(frozen=True, eq=False)
class FastPath(Branch):
    """A branch whose `otherwise` is right whatever the condition is, so that a kernel may drop the `then`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Prefix(Loop):
    """A running total: a loop whose trips depend on each other only through `carry`, in any grouping of its terms."""

    carry: Memlet
    wcr: Resolution


@dataclass(frozen=True, eq=False)
class Unrolled(Loop):
    """A loop that the C++ compiler unrolls, so that the arrays that its symbol indexes can live in registers."""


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
    """One launch, of `groups` groups of `lanes` threads. `max_lanes` bounds the latter at compile time."""

    groups: Index
    lanes: Index
    max_lanes: int
    body: Body

    BODIES = ("body",)

    @property
    def caption(self) -> str:
        return f"kernel of {self.groups} " + ("threads" if self.lanes is ONE else f"groups of {self.lanes} threads")


@dataclass(frozen=True, eq=False)
class Spread(Counted):
    """A thread's share of a map: every `step`-th iteration from `start`, `unroll` of them at a time.

    If it `is_joined`, the lanes of one group share the map, and go on together after it.
    """

    step: Index
    is_joined: bool = False
    unroll: int = 1

    @property
    def caption(self) -> str:
        return f"spread {self.symbol} in {self.start}:{self.stop}:{self.step}"


@dataclass(frozen=True, eq=False)
class Barrier(Node):
    """A wait for all lanes of the group, which makes their stores visible to each other."""

    caption = "barrier"


@dataclass(frozen=True, eq=False)
class Atomic(Tasklet):
    """An update that other threads may make at the same time."""

    @property
    def caption(self) -> str:
        return f"atomic {self.output} <{format_resolution(self.wcr or '')}>= {format_expr(self.value)}"


@dataclass(frozen=True, eq=False)
class Combine(Node):
    """A reduction across a group, after which each lane's scalar has the combination of them all."""

    scalar: Memlet
    wcr: Resolution

    READS: ClassVar[tuple[str, ...]] = ("scalar",)
    WRITES: ClassVar[tuple[str, ...]] = ("scalar",)

    @property
    def caption(self) -> str:
        return f"combine {self.scalar} across lanes with {format_resolution(self.wcr)}"


@dataclass(frozen=True, eq=False)
class Scan(Combine):
    """An exclusive scan across a group, starting from `carry`. The carry then takes in the scalars of all lanes."""

    carry: Memlet

    READS = WRITES = ("scalar", "carry")

    @property
    def caption(self) -> str:
        return f"scan {self.scalar} across lanes with {format_resolution(self.wcr)}, from {self.carry}"


@dataclass(frozen=True, eq=False)
class Fetch(Tasklet):
    """A wait for the device, and a read of one of its numbers into a scalar of the host's."""

    @property
    def caption(self) -> str:
        return f"{self.output} = fetch {format_expr(self.value)}"


@dataclass(frozen=True, eq=False)
class StreamCall(RuntimeCall):
    """A call whose function gets the device's own arrays, and queues work on the current stream."""


@dataclass(frozen=True, eq=False)
class CopyIn(Node):
    """A copy of an argument to the device, unless it is there. One that is stored to goes back when the call ends."""

    argument: Memlet
    is_overwritten: bool = False  # The device has just stored all its elements, so there is nothing to bring.

    READS = ("argument",)

    @property
    def caption(self) -> str:
        return f"{'adopt' if self.is_overwritten else 'copy in'} {self.argument.container}"


@dataclass(frozen=True, eq=False)
class Graph(Node):
    """A CUDA graph, which records the launches of its body and runs them `replays` times."""

    replays: Index
    body: Body

    BODIES = ("body",)

    @property
    def caption(self) -> str:
        return f"graph replayed {self.replays} times"
