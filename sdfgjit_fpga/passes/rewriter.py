"""The state that the passes over one kernel share, and the small pieces of hardware that they all make."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sdfgjit.ir.data import Data, DType, Storage, Stream
from sdfgjit.ir.expr import Expr, at_most, index_value
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, ceil_div, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Check, Failure, Node, Process
from sdfgjit.passes.primitives.rewriter import Rewriter, whole
from sdfgjit_fpga import tuning
from sdfgjit_fpga.nodes import SPACED, Unrolled, Word, is_global
from sdfgjit_fpga.settings import Settings


@dataclass
class HostDuties:
    """What the passes over a kernel leave for the host to do around its launch."""

    # The conditions under which the kernel may be used. Otherwise the host does its work.
    conditions: dict[Expr, None] = field(default_factory=dict)
    # The checks, before the launch, that the sizes fit the on-chip buffers. They are keyed by their conditions.
    limits: dict[Expr, Check] = field(default_factory=dict)
    # The scalars in which the kernel notes its failures, and the checks of those after the launch.
    failure_scalars: list[Memlet] = field(default_factory=list)
    failure_checks: list[Check] = field(default_factory=list)


class FpgaRewriter(Rewriter):
    """A maker of streams, on-chip buffers, processes and their loops. It adds the streams that it makes to `streams`.

    `limits` collects the checks that `capacity` makes. Whoever wants those of one piece of hardware sets a new dict.
    """

    def __init__(self, names: Names, data: Mapping[str, Data], streams: dict[str, Stream], settings: Settings) -> None:
        super().__init__(names, data)
        self.streams, self.settings, self.host = streams, settings, HostDuties()
        self.limits: dict[Expr, Check] = {}

    def is_global(self, name: str) -> bool:
        return is_global(self.data[name])

    def stream(self, hint: str, dtype: DType, lanes: int, depth: int = tuning.FIFO_DEPTH) -> str:
        """Return the name of a new stream, which holds `depth` words of `lanes` elements."""
        name = self.names.fresh(hint)
        self.streams[name] = Stream(dtype, (as_index(depth),), lanes=lanes)
        return name

    def buffer(self, hint: str, dtype: DType, size: int, lanes: int, is_spaced: bool = False) -> Alloc:
        """Return an on-chip vector, of which `lanes` neighbouring elements can be accessed in one cycle."""
        storage = Storage.REGISTER if size == lanes else Storage.STACK
        banks = "banks", lanes
        return self.array(hint, dtype, [size], storage=storage, location=(banks, SPACED) if is_spaced else (banks,))

    def register(self, stream: str) -> Alloc:
        """Return the registers for one word of a stream."""
        data = self.streams[stream]
        return self.buffer(f"{stream}_word", data.dtype, data.lanes, data.lanes)

    def receive(self, stream: str, register: Alloc) -> Node:
        return Word(stream, None, whole(register), line=self.line)

    def send(self, register: Alloc, stream: str) -> Node:
        return Word(None, stream, whole(register), line=self.line)

    def relay(self, stream: str, *targets: str, like: str = "") -> tuple[Alloc, *tuple[Node, ...]]:
        """Return new registers, and what takes a word into them and sends it on. They are named `like` a stream."""
        word = self.register(like or stream)
        moves = self.receive(stream, word), *(self.send(word, target) for target in targets)
        return word, *moves

    def process(self, hint: str, body: Body) -> Process:
        return Process(self.names.fresh(hint), (), body, line=self.line)

    def loops(self, shape: Sequence[Index], body: Callable[[list[Index]], Iterable[Node]]) -> Body:
        """Return loops over a shape, around what `body` gives for their position. An extent of 1 needs no loop."""
        position = [ZERO if extent is ONE else self.symbol("i") for extent in shape]
        nest = tuple(body(position))
        for index, extent in zip(position[::-1], shape[::-1], strict=True):
            if extent is not ONE:
                nest = (self.loop(index, extent, *nest),)
        return nest

    def lanes(self, count: int, body: Callable[[Index], Iterable[Node]]) -> Body:
        """Return `count` copies in hardware of what `body` gives for a lane."""
        if count == 1:
            return tuple(body(ZERO))
        lane = self.symbol("lane")
        return (Unrolled(str(lane), ZERO, as_index(count), tuple(body(lane)), line=self.line),)

    def capacity(self, shape: Sequence[Index], lanes: int) -> int:
        """Return the words to build a buffer with, which has to hold a box of this shape.

        If the shape is not constant, that is one of the user's options, and `limits` gets a check of it.
        """
        words = product(in_words(shape, lanes)) if shape else ONE
        if words.is_constant:
            return max(words.offset, 1)
        option, needed = ("longest_row", shape[0]) if len(shape) == 1 else ("largest_plane", words * lanes)
        most_words = ceil_div(as_index(getattr(self.settings, option)), lanes).offset
        most = most_words * lanes
        message = f"the FPGA design buffers at most {most} elements here, and needs {{}}; raise the option `{option}`"
        fits = at_most(needed, most)
        self.limits[fits] = Check(fits, Failure(ValueError, message, (index_value(needed),)), line=self.line)
        return most_words


def in_words(shape: Sequence[Index], lanes: int) -> list[Index]:
    """Return a shape with its rows counted in words. Each row starts a new word."""
    return [*shape[:-1], ceil_div(shape[-1], lanes)]
