"""The processes that move a view of global memory to or from a stream, in which each row starts a word.

With unit stride, one process makes bursts as wide as the memory port, and a *gearbox* converts those to the stream's
words. Otherwise a single process moves the elements one by one.
"""

from collections.abc import Callable, Sequence

from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ONE, Index, product
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Body, Node, Process
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_fpga import tuning
from sdfgjit_fpga.design import PORT_BYTES
from sdfgjit_fpga.nodes import Burst, Gearbox
from sdfgjit_fpga.passes.rewriter import FpgaRewriter, in_words


def access(
    view: Memlet, stream: str, is_write: bool, rewriter: FpgaRewriter, around: Callable[[Body], Body] = tuple
) -> list[Process]:
    """Return the processes, in the order of the data's flow.

    `around` puts a body into any loops in which the view itself moves, such as those over tiles.
    """
    name, data = view.container, rewriter.data[view.container]
    strides, verb = view.strides(data.strides), "write" if is_write else "read"
    if strides[-1] is not ONE or view.shape[-1] is ONE:
        return [rewriter.process(f"{verb}_{name}", around(_element_by_element(view, stream, is_write, rewriter)))]

    # The rows that follow each other in memory make one burst. The axes before `outer` get loops.
    outer = len(strides) - 1
    while outer and (strides[outer - 1] is product(view.shape[outer:]) or view.shape[outer - 1] is ONE):
        outer -= 1
    wide = rewriter.stream(f"{name}_wide", data.dtype, PORT_BYTES // data.dtype.itemsize, tuning.BURST_FIFO_DEPTH)

    def run(position: Sequence[Index]) -> Memlet:
        return view.view([*position, *axes(len(strides) - outer)], view.shape[outer:])

    def burst(position: Sequence[Index]) -> list[Node]:
        source, target = (wide, None) if is_write else (None, wide)
        return [Burst(source, target, run(position), line=rewriter.line)]

    def gearbox(position: Sequence[Index]) -> list[Node]:
        ends = (stream, wide) if is_write else (wide, stream)
        first, rows = run(position).first().address(data.strides), product(view.shape[outer:-1])
        return [Gearbox(*ends, first=first, rows=rows, columns=view.shape[-1], packs=is_write, line=rewriter.line)]

    def process(hint: str, body: Callable[[Sequence[Index]], list[Node]]) -> Process:
        return rewriter.process(f"{hint}_{name}", around(rewriter.loops(view.shape[:outer], body)))

    at_port = process(verb, burst)
    return [process("pack", gearbox), at_port] if is_write else [at_port, process("unpack", gearbox)]


def _element_by_element(view: Memlet, stream: str, is_write: bool, rewriter: FpgaRewriter) -> Body:
    """Return the loops that move each word's elements by themselves, for a view without unit stride."""
    lanes = rewriter.streams[stream].lanes

    def word(position: Sequence[Index]) -> list[Node]:
        register = rewriter.register(stream)

        def move(lane: Index) -> Body:
            column = position[-1] * lanes + lane
            in_memory, in_word = view.at([*position[:-1], column]), element(register, lane)
            copy = rewriter.store(in_memory, in_word) if is_write else rewriter.store(in_word, in_memory)
            return rewriter.when(at_most(column + 1, view.shape[-1]), copy) if lanes > 1 else (copy,)

        moves = rewriter.lanes(lanes, move)
        if is_write:
            return [register, rewriter.receive(stream, register), *moves]
        return [register, *moves, rewriter.send(register, stream)]

    return rewriter.loops(in_words(view.shape, lanes), word)
