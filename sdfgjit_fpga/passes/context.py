"""What the passes over one kernel share, and the small pieces of hardware that they all make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Data, DType, Scalar, Stream
from sdfgjit.ir.expr import TRUE, Expr, at_most, index_value
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Branch, Check, Failure, Loop, Node, Process
from sdfgjit_fpga.nodes import Unrolled, Word, is_on_chip, on_chip
from sdfgjit_fpga.settings import Settings

# Enough for two pipelines not to stall each other.
SHALLOW = 4


@dataclass
class Context:
    settings: Settings
    names: Names
    data: dict[str, Data]
    streams: dict[str, Stream]
    line: SourceLine | None = None
    # Checks that the sizes fit the on-chip buffers which were made since these were last taken.
    limits: dict[Expr, Check] = field(default_factory=dict)

    def is_array(self, name: str) -> bool:
        return not isinstance(self.data[name], Scalar)

    def is_global(self, name: str) -> bool:
        return self.is_array(name) and not is_on_chip(self.data[name])

    def symbol(self, hint: str) -> Index:
        return symbol(self.names.fresh(hint))

    def scalar(self, hint: str, dtype: DType) -> Memlet:
        self.data[name := self.names.fresh(hint)] = Scalar(dtype)
        return Memlet.element(name)

    def stream(self, hint: str, dtype: DType, lanes: int, depth: int = SHALLOW) -> str:
        self.streams[name := self.names.fresh(hint)] = Stream(dtype, (as_index(depth),), lanes=lanes)
        return name

    def buffer(self, hint: str, dtype: DType, size: int, lanes: int, rests: bool = False) -> Alloc:
        made = on_chip(self.names.fresh(hint), dtype, size, lanes, self.line, rests)
        self.data[made.container] = made.data
        return made

    def register(self, stream: str) -> Alloc:
        """For one word of a stream."""
        data = self.streams[stream]
        return self.buffer(f"{stream}_word", data.dtype, data.lanes, data.lanes)

    def receive(self, stream: str, register: Alloc) -> Node:
        return Word(stream, None, Memlet.whole(register.container, register.data.shape), line=self.line)

    def send(self, register: Alloc, stream: str) -> Node:
        return Word(None, stream, Memlet.whole(register.container, register.data.shape), line=self.line)

    def process(self, hint: str, body: Sequence[Node]) -> Process:
        return Process(self.names.fresh(hint), (), tuple(body), line=self.line)

    def loops(self, shape: Sequence[Index], body: Callable[[list[Index]], Sequence[Node]]) -> Body:
        position = [ZERO if extent is ONE else self.symbol("i") for extent in shape]
        nest = tuple(body(position))
        for index, extent in reversed(list(zip(position, shape, strict=True))):
            nest = nest if extent is ONE else (Loop(str(index), ZERO, extent, nest, line=self.line),)
        return nest

    def lanes(self, count: int, body: Callable[[Index], Sequence[Node]]) -> Body:
        if count == 1:
            return tuple(body(ZERO))
        lane = self.symbol("lane")
        return (Unrolled(str(lane), ZERO, as_index(count), tuple(body(lane)), line=self.line),)

    def when(self, condition: Expr, *body: Node) -> Body:
        return body if condition is TRUE else (Branch(condition, body, line=self.line),)

    def capacity(self, shape: Sequence[Index], lanes: int) -> int:
        """The words to build a buffer for, which has to hold a box. Larger sizes then fail a check."""
        words = product([*shape[:-1], words_in(shape[-1], lanes)]) if shape else ONE
        if words.is_constant:
            return max(words.offset, 1)
        option = (
            "longest_row" if sum(not extent.is_constant for extent in shape) == len(shape) == 1 else "largest_plane"
        )
        most = -(-getattr(self.settings, option) // lanes)
        size = shape[0] if option == "longest_row" else words * lanes
        text = (
            f"the FPGA design buffers at most {most * lanes} elements here, and needs {{}}; raise the option `{option}`"
        )
        fits = at_most(size, most * lanes)
        self.limits[fits] = Check(fits, Failure(ValueError, text, (index_value(size),)), line=self.line)
        return int(most)


def words_in(columns: Index, lanes: int) -> Index:
    return (columns + (lanes - 1)) // lanes


def lane_of(register: Alloc, lane: Index | int) -> Memlet:
    return Memlet.element(register.container, [as_index(lane)])
