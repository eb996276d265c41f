"""A matrix product as a chain of processing elements. Each holds one row of a tile of the result.

The factors' words pass from each element to the next, and so do the finished rows:

    Gemm(a, b, out)    ->    read_a -+-> multiply -> multiply -> ... -> multiply -> scale -> write_out
                             read_b -+
"""

from collections.abc import Callable
from dataclasses import replace

from sdfgjit.ir.expr import Expr, at_most, operation
from sdfgjit.ir.index import ONE, Index, ceil_div, minimum
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Body, Concurrent, Node, Process
from sdfgjit.ops.products import Product, is_one
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_fpga.passes.dataflow.memory_access import access
from sdfgjit_fpga.passes.rewriter import FpgaRewriter


class SystolicArray:
    """The maker of one product's region. A word of `a` has a term for each element, and one of `b` several columns."""

    def __init__(self, node: Product, rewriter: FpgaRewriter) -> None:
        if node.out.strides(rewriter.data[node.out.container].strides)[0] is ONE:  # Bursts should run along the rows.
            node = replace(node, a=node.b.transposed, b=node.a.transposed, out=node.out.transposed)
        self._node, self._rewriter, settings = node, rewriter, rewriter.settings
        self._tile_rows, self._tile_columns = settings.systolic_elements, settings.systolic_columns
        self._lanes = settings.vector_width
        self._down, self._across = rewriter.symbol("tile_row"), rewriter.symbol("tile_column")
        # The extents of the present tile, which are smaller at the edges.
        self._rows = minimum(node.out.shape[0] - self._down * self._tile_rows, self._tile_rows)
        self._columns = minimum(node.out.shape[1] - self._across * self._tile_columns, self._tile_columns)
        self._words = ceil_div(self._columns, self._lanes)

    def region(self) -> Concurrent:
        """Return the readers, the chain of multipliers, and the processes that finish and write each tile."""
        node, (first, second) = self._node, axes(2)
        top, left, terms = self._down * self._tile_rows, self._across * self._tile_columns, node.a.shape[1]
        tile = node.out.view([top + first, left + second], [self._rows, self._columns])
        factors = self._factor_streams()
        processes = self._access(node.a.view([top + second, first], [terms, self._rows]), factors[0])
        processes += self._access(node.b.view([first, left + second], [terms, self._columns]), factors[1])
        above = ""
        for position in range(self._tile_rows):
            onward = self._factor_streams() if position < self._tile_rows - 1 else []
            below = self._stream("c")
            processes.append(self._multiplier(position, factors, onward, above, below))
            factors, above = onward, below
        old = self._stream("old") if node.accumulate else ""
        new = self._stream("new")
        if old:
            processes += self._access(tile, old)
        processes += self._scaler(above, old, new), *self._access(tile, new, is_write=True)
        return Concurrent(tuple(processes), line=node.line)

    def _stream(self, hint: str) -> str:
        return self._rewriter.stream(hint, self._node.dtype, self._lanes)

    def _factor_streams(self) -> list[str]:
        return [self._rewriter.stream("a", self._node.dtype, self._tile_rows), self._stream("b")]

    def _access(self, view: Memlet, stream: str, is_write: bool = False) -> list[Process]:
        return access(view, stream, is_write, self._rewriter, self._for_each_tile)

    def _for_each_tile(self, body: Body) -> Body:
        rows, columns = self._node.out.shape
        across = self._rewriter.loop(self._across, ceil_div(columns, self._tile_columns), *body)
        return (self._rewriter.loop(self._down, ceil_div(rows, self._tile_rows), across),)

    def _multiplier(self, position: int, factors: list[str], onward: list[str], above: str, below: str) -> Process:
        """Return the element for one row. It passes the `factors` on, and then the rows from `above`, and its own."""
        rewriter, lanes = self._rewriter, self._lanes
        sums = rewriter.buffer("sums", self._node.dtype, self._tile_columns, lanes)

        def for_each_sum(word: Index, make: Callable[[Memlet, Index], Node]) -> Body:
            return rewriter.lanes(lanes, lambda lane: [make(element(sums, word * lanes + lane), lane)])

        def clear(at: list[Index]) -> Body:
            return for_each_sum(at[0], lambda total, _: rewriter.store(total, 0))

        def add_term(_: object) -> Body:
            a, *taking_a = rewriter.relay(factors[0], *onward[:1])

            def add_word(at: list[Index]) -> Body:
                b, *taking_b = rewriter.relay(factors[1], *onward[1:])

                def update(total: Memlet, lane: Index) -> Node:
                    return rewriter.store(total, self._product(self._read(a, position), self._read(b, lane)), "add")

                return b, *taking_b, *for_each_sum(at[0], update)

            return a, *taking_a, *rewriter.loops([self._words], add_word)

        def drain(at: list[Index]) -> Body:
            word = rewriter.register(below)
            copies = for_each_sum(at[0], lambda total, lane: rewriter.store(element(word, lane), total))
            return word, *copies, rewriter.send(word, below)

        tile = rewriter.loops([self._words], clear) + rewriter.loops([self._node.a.shape[1]], add_term)
        if above:
            earlier_rows = [minimum(self._rows, position), self._words]
            tile += rewriter.loops(earlier_rows, lambda _: rewriter.relay(above, below, like=below))
        tile += rewriter.when(at_most(position + 1, self._rows), *rewriter.loops([self._words], drain))
        return rewriter.process("multiply", (sums, *self._for_each_tile(tile)))

    def _scaler(self, sums: str, old: str, new: str) -> Process:
        """Return the process that gives `alpha * sums`, plus the `old` result if the product accumulates."""
        rewriter, node = self._rewriter, self._node

        def word(_: object) -> list[Node]:
            words = {stream: rewriter.register(stream) for stream in (sums, old, new) if stream}

            def result(lane: Index) -> list[Node]:
                value = self._read(words[sums], lane)
                if not is_one(node.alpha):
                    value = self._product(node.alpha, value)
                if old:
                    value = operation("add", node.dtype, self._read(words[old], lane), value)
                return [rewriter.store(element(words[new], lane), value)]

            taken = (rewriter.receive(stream, words[stream]) for stream in (sums, old) if stream)
            return [*words.values(), *taken, *rewriter.lanes(self._lanes, result), rewriter.send(words[new], new)]

        return rewriter.process("scale", self._for_each_tile(rewriter.loops([self._rows, self._words], word)))

    def _read(self, register: Alloc, lane: Index | int) -> Expr:
        return self._rewriter.read(element(register, lane))

    def _product(self, left: Expr, right: Expr) -> Expr:
        return operation("product", self._node.dtype, left, right)
