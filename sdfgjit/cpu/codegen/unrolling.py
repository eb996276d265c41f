"""How far LLVM may unroll a long loop. Mostly not at all, since that only costs compile time."""

from sdfgjit.analysis.cost import body_cost
from sdfgjit.cpu.scalar.lowering import EXTREME_REDUCTIONS
from sdfgjit.ir.nodes import Counted, Tasklet

# This also stops the vectorizer from interleaving, unless a count is given.
NOT_UNROLLED = '!{!"llvm.loop.unroll.disable"}'
_INTERLEAVED = '!{!"llvm.loop.interleave.count", i32 4}'
_COST_THAT_HIDES_LATENCY = 14


def hints(node: Counted) -> list[str]:
    return [NOT_UNROLLED, _INTERLEAVED] if _waits_for_an_extreme(node) else [NOT_UNROLLED]


def _waits_for_an_extreme(node: Counted) -> bool:
    """A step that honours NaN is a chain of three instructions, and with one accumulator the steps cannot overlap."""
    tasklets = [each for each in node.body if isinstance(each, Tasklet)]
    if len(tasklets) < len(node.body) or body_cost(tasklets) >= _COST_THAT_HIDES_LATENCY:
        return False
    return any(
        each.wcr in EXTREME_REDUCTIONS and each.value.dtype.kind == "f" and node.symbol not in each.output.symbols
        for each in tasklets
    )
