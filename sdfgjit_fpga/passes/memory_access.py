"""The processes that move a view of global memory to or from a stream, in which each row starts a word."""

from collections.abc import Callable, Sequence

from sdfgjit.ir.expr import Read, at_most
from sdfgjit.ir.index import ONE, Index, product
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Body, Node, Process, Tasklet
from sdfgjit_fpga.design import PORT_BYTES
from sdfgjit_fpga.nodes import Burst, Gearbox
from sdfgjit_fpga.passes.context import Context, lane_of, words_in

# Two bursts of the longest kind can be under way.
_BURST_DEPTH = 32
# Puts a body into the loops in which the view moves, such as those over tiles.
Around = Callable[[Body], Body]


def access(view: Memlet, stream: str, is_write: bool, context: Context, around: Around = tuple) -> list[Process]:
    """In the order of the data's flow."""
    data, name = context.data[view.container], view.container
    strides, verb = view.strides(data.strides), "write" if is_write else "read"
    if strides[-1] is not ONE or view.shape[-1] is ONE:
        return [context.process(f"{verb}_{name}", around(_element_by_element(view, stream, is_write, context)))]

    # The rows that follow each other in memory make one burst.
    outer = len(strides) - 1
    while outer and (strides[outer - 1] is product(view.shape[outer:]) or view.shape[outer - 1] is ONE):
        outer -= 1
    wide = context.stream(f"{name}_wide", data.dtype, PORT_BYTES // data.dtype.itemsize, _BURST_DEPTH)

    def run(position: Sequence[Index]) -> Memlet:
        return view.view([*position, *axes(len(strides) - outer)], view.shape[outer:])

    def burst(position: Sequence[Index]) -> list[Node]:
        source, target = (wide, None) if is_write else (None, wide)
        return [Burst(source, target, run(position), line=context.line)]

    def gearbox(position: Sequence[Index]) -> list[Node]:
        first, rows, columns = (
            run(position).first().address(data.strides),
            product(view.shape[outer:-1]),
            view.shape[-1],
        )
        ends = (stream, wide) if is_write else (wide, stream)
        return [Gearbox(*ends, first=first, rows=rows, columns=columns, packs=is_write, line=context.line)]

    steps = (verb, burst), ("pack" if is_write else "unpack", gearbox)
    made = [context.process(f"{hint}_{name}", around(context.loops(view.shape[:outer], body))) for hint, body in steps]
    return made[::-1] if is_write else made


def _element_by_element(view: Memlet, stream: str, is_write: bool, context: Context) -> Body:
    lanes, dtype = context.streams[stream].lanes, context.data[view.container].dtype

    def word(position: Sequence[Index]) -> list[Node]:
        register = context.register(stream)

        def move(lane: Index) -> Body:
            column = position[-1] * lanes + lane
            ends = view.at([*position[:-1], column]), lane_of(register, lane)
            target, source = ends if is_write else ends[::-1]
            copy = Tasklet(target, Read(dtype, source), line=context.line)
            return context.when(at_most(column + 1, view.shape[-1]), copy) if lanes > 1 else (copy,)

        if is_write:
            return [register, context.receive(stream, register), *context.lanes(lanes, move)]
        return [register, *context.lanes(lanes, move), context.send(register, stream)]

    return context.loops([*view.shape[:-1], words_in(view.shape[-1], lanes)], word)
