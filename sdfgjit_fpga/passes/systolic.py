"""A matrix product as a chain of processing elements. Each holds one row of a tile of the result.

The factors' words pass from each element to the next, and so do the finished rows.
"""

from collections.abc import Callable
from dataclasses import replace

from sdfgjit.ir.expr import Expr, Read, at_most, constant, operation
from sdfgjit.ir.index import ONE, ZERO, Index, minimum
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Body, Concurrent, Loop, Node, Process, Tasklet
from sdfgjit.ops.blas import Product, is_one
from sdfgjit_fpga.passes.context import Context, lane_of, words_in
from sdfgjit_fpga.passes.memory_access import access


class SystolicArray:
    def __init__(self, node: Product, context: Context) -> None:
        if node.out.strides(context.data[node.out.container].strides)[0] is ONE:
            node = replace(node, a=node.b.transposed, b=node.a.transposed, out=node.out.transposed)
        self._node, self._context, settings = node, context, context.settings
        self._count, self._length, self._lanes = (
            settings.systolic_elements,
            settings.systolic_columns,
            settings.vector_width,
        )
        self._down, self._across = context.symbol("tile_row"), context.symbol("tile_column")
        self._rows = minimum(node.out.shape[0] - self._down * self._count, self._count)
        self._columns = minimum(node.out.shape[1] - self._across * self._length, self._length)
        self._words = words_in(self._columns, self._lanes)
        context.line = node.line

    def region(self) -> Concurrent:
        node, context, (first, second) = self._node, self._context, axes(2)
        top, left, terms = self._down * self._count, self._across * self._length, node.a.shape[1]
        tile = node.out.view([top + first, left + second], [self._rows, self._columns])
        a, b, c = self._stream("a", self._count), self._stream("b"), None
        processes = self._access(node.a.view([top + second, first], [terms, self._rows]), a)
        processes += self._access(node.b.view([first, left + second], [terms, self._columns]), b)
        for position in range(self._count):
            is_last = position == self._count - 1
            onward = None if is_last else (self._stream("a", self._count), self._stream("b"))
            processes.append(self._element(position, (a, b), onward, c, c := self._stream("c")))
            a, b = onward or (a, b)
        old, new = self._stream("old") if node.accumulate else None, self._stream("new")
        processes += self._access(tile, old) if old else ()
        processes += (self._scaling(c or "", old, new), *access(tile, new, True, context, self._over_tiles))
        return Concurrent(tuple(processes), line=node.line)

    def _stream(self, hint: str, lanes: int = 0) -> str:
        return self._context.stream(hint, self._node.dtype, lanes or self._lanes)

    def _access(self, view: Memlet, stream: str) -> list[Process]:
        return access(view, stream, False, self._context, self._over_tiles)

    def _over_tiles(self, body: Body) -> Body:
        (rows, columns), line = self._node.out.shape, self._node.line
        across = Loop(str(self._across), ZERO, words_in(columns, self._length), body, line=line)
        return (Loop(str(self._down), ZERO, words_in(rows, self._count), (across,), line=line),)

    def _element(
        self, position: int, given: tuple[str, str], onward: tuple[str, str] | None, above: str | None, below: str
    ) -> Process:
        context, lanes, dtype = self._context, self._lanes, self._node.dtype
        sums = context.buffer("sums", dtype, self._length, lanes)

        def take(side: int) -> tuple[Alloc, list[Node]]:
            word = context.register(given[side])
            return word, [
                word,
                context.receive(given[side], word),
                *([context.send(word, onward[side])] if onward else []),
            ]

        def each_sum(word: Index, make: Callable[[Memlet, Index], Tasklet]) -> Body:
            return context.lanes(
                lanes, lambda lane: [replace(make(lane_of(sums, word * lanes + lane), lane), line=context.line)]
            )

        def term(_: object) -> list[Node]:
            a, taken = take(0)

            def add(at: list[Index]) -> list[Node]:
                b, taken = take(1)

                def update(total: Memlet, lane: Index) -> Tasklet:
                    return Tasklet(
                        total, operation("product", dtype, self._read(a, position), self._read(b, lane)), "add"
                    )

                return [*taken, *each_sum(at[0], update)]

            return [*taken, *context.loops([self._words], add)]

        def forward(_: object) -> list[Node]:
            word = context.register(below)
            return [word, context.receive(above or "", word), context.send(word, below)]

        def drain(at: list[Index]) -> list[Node]:
            word = context.register(below)
            copies = each_sum(at[0], lambda total, lane: Tasklet(lane_of(word, lane), Read(dtype, total)))
            return [word, *copies, context.send(word, below)]

        tile = (
            *context.loops(
                [self._words], lambda at: each_sum(at[0], lambda total, _: Tasklet(total, constant(0, dtype)))
            ),
            *context.loops([self._node.a.shape[1]], term),
            *(context.loops([minimum(self._rows, position), self._words], forward) if above else ()),
            *context.when(at_most(position + 1, self._rows), *context.loops([self._words], drain)),
        )
        return context.process("multiply", (sums, *self._over_tiles(tile)))

    def _scaling(self, sums: str, old: str | None, new: str) -> Process:
        context, node = self._context, self._node

        def word(_: object) -> list[Node]:
            words = {stream: context.register(stream) for stream in filter(None, (sums, old, new))}

            def result(lane: Index) -> list[Node]:
                value = self._read(words[sums], lane)
                value = value if is_one(node.alpha) else operation("product", node.dtype, node.alpha, value)
                value = operation("add", node.dtype, self._read(words[old], lane), value) if old else value
                return [Tasklet(lane_of(words[new], lane), value, line=node.line)]

            taken = (context.receive(stream, words[stream]) for stream in filter(None, (sums, old)))
            return [*words.values(), *taken, *context.lanes(self._lanes, result), context.send(words[new], new)]

        return context.process("scale", self._over_tiles(context.loops([self._rows, self._words], word)))

    def _read(self, register: Alloc, lane: Index | int) -> Expr:
        return Read(self._node.dtype, lane_of(register, lane))
