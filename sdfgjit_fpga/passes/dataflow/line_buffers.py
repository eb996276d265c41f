"""A window: a process that takes a box's elements once each, and gives every iteration of a stencil all its taps.

For `u[i, j]` and `u[i + 1, j + 1]`, with one element a word:

    loop i, j over the box:
      word u_in to arrived
      older = line[j];  line[j] = arrived         # The line buffer delays a word by one row.
      shift arrived and older into the registers for the last two words of their rows
      if 1 <= i and 1 <= j:
        word (the older of `older`'s, the newer of `arrived`'s) to u_taps
"""

from collections.abc import Sequence

from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import Index, as_index, flattened, maximum
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Body, Node, Process
from sdfgjit_fpga.nodes import Move
from sdfgjit_fpga.passes.dataflow.boxes import Offset
from sdfgjit_fpga.passes.rewriter import FpgaRewriter, in_words
from sdfgjit_fpga.tuning import ADDITION_LATENCY


def lead(taps: Sequence[Offset], lanes: int) -> Offset:
    """Return how far a window's input has to be ahead of its output: in rows along each outer axis, then in words."""
    *outer, last = map(max, zip(*taps, strict=True))
    return *outer, -(-last // lanes)


class Window:
    """The maker of one window, over the stream `source` of a `box`, for a nest of the extents `domain`.

    Along each outer axis, a chain of line buffers delays the words. Along the rows, they pass through registers.
    """

    def __init__(
        self, box: Memlet, domain: Sequence[Index], taps: Sequence[Offset], source: str, rewriter: FpgaRewriter
    ) -> None:
        self._box, self._taps, self._source, self._rewriter = box, taps, source, rewriter
        self._dtype, self._lanes = rewriter.streams[source].dtype, rewriter.streams[source].lanes
        self._lead = lead(taps, self._lanes)
        self._input_shape, self._output_shape = in_words(box.shape, self._lanes), in_words(domain, self._lanes)
        self._kept: list[Alloc] = []  # The buffers that last from step to step.
        self._registers: list[Alloc] = []  # Those for one step's words from the line buffers.
        self._delays: list[Node] = []  # The moves into and out of the line buffers.
        self._shifts: list[Node] = []  # The moves along the rows.

    def process(self, target: str) -> Process:
        """Return the window. For each of the nest's words, it sends `target` the lanes of each tap in turn."""
        *rows, words = self._input_shape
        steps = maximum(words, self._output_shape[-1] + self._lead[-1])
        if len({tap[:-1] for tap in self._taps}) > 1:
            # Idle steps keep a short row from coming round before its line buffer has taken the last one.
            steps = maximum(steps, ADDITION_LATENCY)
        loops = self._rewriter.loops([*rows, steps], lambda position: self._step(position, target))
        return self._rewriter.process(f"window_{self._box.container}", (*self._kept, *loops))

    def _step(self, position: Sequence[Index], target: str) -> Body:
        """Return one cycle of the window: take a word if the row has one, move the others on, and give any taps."""
        rewriter = self._rewriter
        arrived = rewriter.register(self._source)
        rows = self._delayed((), arrived, position)
        out = rewriter.register(target)
        recent = {row: self._shifted(word) for row, word in rows.items()}
        giving = (self._move(out, k * self._lanes, recent[tap[:-1]], tap[-1]) for k, tap in enumerate(self._taps))
        has_input = at_most(position[-1] + 1, self._input_shape[-1])
        limits = zip(position, self._lead, self._output_shape, strict=True)
        has_output = all_of(*(all_of(at_most(ahead, i), at_most(i + 1, n + ahead)) for i, ahead, n in limits))
        return (
            arrived,
            *self._registers,
            *rewriter.when(has_input, rewriter.receive(self._source, arrived), *self._delays),
            *self._shifts,
            *rewriter.when(has_output, out, *giving, rewriter.send(out, target)),
        )

    def _delayed(self, row: Offset, word: Alloc, position: Sequence[Index]) -> dict[Offset, Alloc]:
        """Return this column's word in each row that has taps, among the rows whose outer offsets begin with `row`.

        `word` is that of the foremost such row.
        """
        rewriter, axis, lanes = self._rewriter, len(row), self._lanes
        if axis == len(position) - 1:
            return {row: word}
        wanted, found = {tap[axis] for tap in self._taps if tap[:axis] == row}, dict[Offset, Alloc]()
        place = flattened(position[axis + 1 :], self._input_shape[axis + 1 :]) * lanes
        for step in range(self._lead[axis], min(wanted) - 1, -1):
            if step < self._lead[axis]:
                size = rewriter.capacity(self._box.shape[axis + 1 :], lanes) * lanes
                line = rewriter.buffer("line", self._dtype, size, lanes, is_spaced=True)
                older = rewriter.register(self._source)
                self._kept.append(line)
                self._registers.append(older)
                self._delays += self._move(older, 0, line, place), self._move(line, place, word, 0)
                word = older
            if step in wanted:
                found |= self._delayed((*row, step), word, position)
        return found

    def _shifted(self, word: Alloc) -> Alloc:
        """Return the registers with the last words of a row, the oldest first. `word` is the newest."""
        lanes, behind = self._lanes, self._lead[-1] * self._lanes
        if not behind:
            return word
        recent = self._rewriter.buffer("recent", self._dtype, behind + lanes, behind + lanes)
        self._kept.append(recent)
        self._shifts += (self._move(recent, start, recent, start + lanes) for start in range(0, behind, lanes))
        self._shifts.append(self._move(recent, behind, word, 0))
        return recent

    def _move(self, target: Alloc, to: Index | int, source: Alloc, start: Index | int) -> Node:
        def word(array: Alloc, first: Index | int) -> Memlet:
            return Memlet(array.container, (axes(1)[0] + first,), (as_index(self._lanes),))

        return Move(word(target, to), word(source, start), line=self._rewriter.line)
