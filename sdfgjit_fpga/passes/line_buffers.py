"""A window: takes a box's elements once each, and gives every iteration of a stencil all its taps."""

from collections.abc import Sequence

from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import ZERO, Index, as_index, maximum
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Body, Node, Process
from sdfgjit_fpga.nodes import LATENCY, Move
from sdfgjit_fpga.passes.boxes import Offset
from sdfgjit_fpga.passes.context import Context, words_in


def lead(taps: Sequence[Offset], lanes: int) -> Offset:
    """How far the input has to be ahead of the output: in rows along each outer axis, then in words."""
    *outer, last = map(max, zip(*taps, strict=True))
    return (*outer, -(-last // lanes))


class Window:
    """Along each outer axis, a chain of line buffers delays the words. Along the rows, they pass through registers."""

    def __init__(
        self, box: Memlet, domain: Sequence[Index], taps: Sequence[Offset], source: str, context: Context
    ) -> None:
        self._box, self._domain, self._taps, self._source, self._context = box, domain, taps, source, context
        self._dtype, self._lanes = context.streams[source].dtype, context.streams[source].lanes
        self._lead, self._words = lead(taps, self._lanes), words_in(box.shape[-1], self._lanes)
        self._kept: list[Alloc] = []

    def process(self, target: str) -> Process:
        steps = maximum(self._words, words_in(self._domain[-1], self._lanes) + self._lead[-1])
        # Idle steps keep a short row from coming round before its line buffer has taken the last one.
        steps = maximum(steps, LATENCY) if len({tap[:-1] for tap in self._taps}) > 1 else steps
        loops = self._context.loops([*self._box.shape[:-1], steps], lambda position: self._step(position, target))
        return self._context.process(f"window_{self._box.container}", (*self._kept, *loops))

    def _step(self, position: Sequence[Index], target: str) -> Body:
        context, lanes = self._context, self._lanes
        arrived, registers, delaying = context.register(self._source), list[Alloc](), list[Node]()
        rows = self._delayed((), arrived, position, registers, delaying)
        shifting, out = list[Node](), context.register(target)
        recent = {row: self._shifted(word, shifting) for row, word in rows.items()}
        giving = (
            node
            for number, tap in enumerate(self._taps)
            for node in self._copy(out, number * lanes, recent[tap[:-1]], tap[-1])
        )
        extents = *self._domain[:-1], words_in(self._domain[-1], lanes)
        is_due = all_of(
            *(
                all_of(at_most(ahead, index), at_most(index + 1, extent + ahead))
                for index, ahead, extent in zip(position, self._lead, extents, strict=True)
            )
        )
        has_input = at_most(position[-1] + 1, self._words)
        return (
            arrived,
            *registers,
            *context.when(has_input, context.receive(self._source, arrived), *delaying),
            *shifting,
            *context.when(is_due, out, *giving, context.send(out, target)),
        )

    def _delayed(
        self, row: Offset, word: Alloc, position: Sequence[Index], registers: list[Alloc], code: list[Node]
    ) -> dict[Offset, Alloc]:
        """The words in this column of each row that has taps, among those whose outer offsets begin with `row`."""
        context, axis = self._context, len(row)
        if axis == len(position) - 1:
            return {row: word}
        wanted, found = {tap[axis] for tap in self._taps if tap[:axis] == row}, dict[Offset, Alloc]()
        place = ZERO
        for index, extent in list(zip(position, (*self._box.shape[:-1], self._words), strict=True))[axis + 1 :]:
            place = place * extent + index
        for step in range(self._lead[axis], min(wanted) - 1, -1):
            if step < self._lead[axis]:
                size = context.capacity(self._box.shape[axis + 1 :], self._lanes) * self._lanes
                self._kept.append(line := context.buffer("line", self._dtype, size, self._lanes, rests=True))
                registers.append(older := context.register(self._source))
                code += (
                    *self._copy(older, 0, line, place * self._lanes),
                    *self._copy(line, place * self._lanes, word, 0),
                )
                word = older
            if step in wanted:
                found |= self._delayed((*row, step), word, position, registers, code)
        return found

    def _shifted(self, word: Alloc, code: list[Node]) -> Alloc:
        """The last words of a row, the oldest first."""
        if not (behind := self._lead[-1] * self._lanes):
            return word
        self._kept.append(recent := self._context.buffer("recent", self._dtype, size := behind + self._lanes, size))
        for start in range(0, behind, self._lanes):
            code += self._copy(recent, start, recent, start + self._lanes)
        code += self._copy(recent, behind, word, 0)
        return recent

    def _copy(self, target: Alloc, to: Index | int, source: Alloc, start: Index | int) -> Body:
        def word(array: Alloc, first: Index | int) -> Memlet:
            return Memlet(array.container, (axes(1)[0] + first,), (as_index(self._lanes),))

        return (Move(word(target, to), word(source, start), line=self._context.line),)
