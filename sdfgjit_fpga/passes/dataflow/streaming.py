"""Turns the nests of a kernel into dataflow regions. What is left runs in order, straight from memory.

    map i in 0:N:                concurrent:
      x[i] = x[i] * 2.0    ->      process read_x:  burst x[0:N] to x_wide
                                   process unpack_x:  gearbox x_wide to x_in
                                   process compute:
                                     map i in 0:ceil(N / 4):
                                       word x_in to given[0:4]
                                       unrolled lane in 0:4:  made[lane] = given[lane] * 2.0
                                       word made[0:4] to x_out
                                   process pack_x:  gearbox x_out to x_wide1
                                   process write_x:  burst x_wide1 to x[0:N]

Consecutive nests share a region where they can, and a matrix product becomes a systolic array.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.uses import read_counts
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import find
from sdfgjit.ir.expr import TRUE, all_of
from sdfgjit.ir.index import product
from sdfgjit.ir.nodes import Alloc, Body, Branch, Concurrent, Counted, Loop, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.products import Product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit_fpga import tuning
from sdfgjit_fpga.passes.dataflow.regions import Region
from sdfgjit_fpga.passes.dataflow.stages import Stage
from sdfgjit_fpga.passes.dataflow.systolic import SystolicArray
from sdfgjit_fpga.passes.rewriter import FpgaRewriter


def stream_nests(context: PassContext, rewriter: FpgaRewriter) -> SDFG:
    earlier = set(rewriter.streams)
    body = tuple(_Streaming(context, rewriter).visit(context.sdfg.body))
    made = {name: data for name, data in rewriter.streams.items() if name not in earlier}
    return replace(context.sdfg, body=body, streams=made)


class _Streaming:
    """A walk over a kernel that lets a region grow, nest by nest, for as long as it can."""

    def __init__(self, context: PassContext, rewriter: FpgaRewriter) -> None:
        self._context, self._rewriter = context, rewriter
        self._inner, self._reads = State(context.sdfg.body).defines, _reads_and_updates(context.sdfg.body)

    def visit(self, body: Body) -> Iterator[Node]:
        """Yield the body with regions for its nests and products."""
        region: Region | None = None
        for node in body:
            stage = self._stage(node)
            if region and stage:
                try:
                    region = region.joined(stage)
                    continue
                except Refused as reason:
                    self._context.note(node, f"starts a region of its own, since {reason}")
            if region and not isinstance(node, Alloc):  # An allocation's buffer has been there since the launch.
                yield from self._built(region)
                region = None
            if stage:
                region = Region([stage])
            elif isinstance(node, Product):
                yield SystolicArray(node, self._rewriter.at(node.line)).region()
            else:
                yield node if isinstance(node, Concurrent) else node.with_bodies(self.visit)
        if region:
            yield from self._built(region)

    def _stage(self, node: Node) -> Stage | None:
        """Return the node as a stage, or None. A loop around other nests is none, but those may be."""
        if not isinstance(node, Counted) or node.contains(Product) or (isinstance(node, Loop) and node.is_nest):
            return None
        with self._context.attempt(node):
            require_plain(node)
            iterations = product(scope.extent for scope in find(Counted, (node,)))
            require(not is_short(iterations, tuning.MAX_UNSTREAMED_ITERATIONS), "it has too few iterations")
            stage = Stage(node, self._rewriter.at(node.line))
            require(stage.sites, "none of its accesses can be streamed")
            return stage
        return None

    def _built(self, region: Region) -> Iterable[Node]:
        """Return a region's hardware. Of its conditions and limits, those that the host can test are left to it."""
        stages, host = region.stages, self._rewriter.host
        originals = tuple(stage.original for stage in stages)

        def is_stored(name: str) -> bool:
            """Whether anything reads an array from memory. Only the stages after its producer get the stream."""
            producer = next(k for k, stage in enumerate(stages) if name in stage.writes)
            from_stream = _reads_and_updates(originals[producer + 1 :])[name]
            return name in self._context.sdfg.arguments or self._reads[name] > from_stream

        rewriter = self._rewriter.at(originals[0].line)
        rewriter.limits = {condition: check for stage in stages for condition, check in stage.limits.items()}
        built = region.build(rewriter, is_stored)
        checks = [check for check in rewriter.limits.values() if check.symbols & self._inner]
        host.limits |= {condition: check for condition, check in rewriter.limits.items() if check not in checks}
        conditions = dict.fromkeys(condition for stage in stages for condition in stage.conditions)
        host.conditions |= {each: None for each in conditions if not each.symbols & self._inner}
        applies = all_of(*(each for each in conditions if each.symbols & self._inner))
        if applies is TRUE:
            return *checks, built
        # The conditions say that no loop is empty, so without them one perfect nest does nothing.
        is_one_nest = len(stages) == 1 and stages[0].is_perfect
        return (Branch(applies, (*checks, built), () if is_one_nest else originals, line=built.line),)


def _reads_and_updates(body: Body) -> Counter[str]:
    return read_counts(body) + Counter(node.output.container for node in find(Tasklet, body) if node.wcr)
