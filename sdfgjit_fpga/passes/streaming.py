"""Turns the nests of a kernel into dataflow regions. What is left runs in order, straight from memory."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import TRUE, Expr, all_of
from sdfgjit.ir.index import product
from sdfgjit.ir.nodes import Alloc, Body, Branch, Check, Concurrent, Counted, Map, Node
from sdfgjit.ops.blas import Product
from sdfgjit_fpga.nodes import Kernel
from sdfgjit_fpga.passes.context import Context
from sdfgjit_fpga.passes.regions import Region
from sdfgjit_fpga.passes.stages import Stage
from sdfgjit_fpga.passes.systolic import SystolicArray

# Starting a region costs more cycles than these iterations take.
_FEWEST_ITERATIONS = 16


class Streaming:
    """What a launch can tell beforehand is left to the host: `conditions` for using the kernel, and `limits`."""

    def __init__(self, kernel: Kernel, context: Context) -> None:
        self._context, self._inner, self._private = context, kernel.defines, dict(kernel.scratch).keys()
        self._reads = _read_counts(kernel.body)
        self.conditions: dict[Expr, None] = {}
        self.limits: dict[Expr, Check] = {}
        self.body = tuple(self._visit(kernel.body))

    def _visit(self, body: Body) -> Iterator[Node]:
        region: Region | None = None
        for node in body:
            stage = Stage(node, self._context) if isinstance(node, Counted) and _suits(node) else None
            if region and stage and (larger := region.joined(stage)):
                region = larger
                continue
            if region and not isinstance(node, Alloc):  # Its buffer has been there since the launch.
                yield from self._built(region)
                region = None
            if stage and stage.sites:
                region = Region([stage])
            elif isinstance(node, Product):
                yield SystolicArray(node, self._context).region()
            else:
                yield node if isinstance(node, Concurrent) else node.with_bodies(self._visit)
        yield from self._built(region) if region else ()

    def _built(self, region: Region) -> Iterable[Node]:
        context, stages = self._context, region.stages
        originals = tuple(stage.original for stage in stages)
        conditions = dict.fromkeys(condition for stage in stages for condition in stage.conditions)
        late = all_of(*(each for each in conditions if not each.symbols.isdisjoint(self._inner)))
        self.conditions |= {each: None for each in conditions if each.symbols.isdisjoint(self._inner)}

        def is_stored(name: str) -> bool:
            """Only reads that follow its producer come from the stream."""
            first = next(k for k, stage in enumerate(stages) if name in stage.writes)
            return name not in self._private or self._reads[name] > _read_counts(originals[first + 1 :])[name]

        context.limits = {condition: check for stage in stages for condition, check in stage.limits.items()}
        built = region.build(context, is_stored)
        checks = [check for check in context.limits.values() if not check.symbols.isdisjoint(self._inner)]
        self.limits |= {condition: check for condition, check in context.limits.items() if check not in checks}
        if late is TRUE:
            return *checks, built
        does_nothing = len(stages) == 1 and stages[0].is_perfect
        return (Branch(late, (*checks, built), () if does_nothing else originals, line=built.line),)


def _suits(nest: Counted) -> bool:
    if nest.raises or nest.jumps or nest.contains(Product):
        return False
    scopes = [node for node in walk((nest,)) if isinstance(node, Counted)]
    is_tiny = is_short(product(scope.extent for scope in scopes), _FEWEST_ITERATIONS)
    return not is_tiny and (isinstance(nest, Map) or len(scopes) == 1)


def _read_counts(body: Body) -> Counter[str]:
    """An update reads too."""
    updated = (node.outputs for node in walk(body) if getattr(node, "wcr", None))
    return Counter(m.container for memlets in (*(node.inputs for node in walk(body)), *updated) for m in memlets)
