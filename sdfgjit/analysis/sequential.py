"""Why the trips of a loop have to stay in order, in words."""

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import Operation, Read
from sdfgjit.ir.operations import REDUCTIONS


def why_sequential(loop: nodes.Loop | nodes.While, outside: frozenset[str], dependences: Dependences) -> str:
    """`outside` has the containers that outlive a trip."""
    if isinstance(loop, nodes.While):
        return "its number of trips is not known when it starts"
    if loop.contains(nodes.Invocation):
        return "its calls and stream accesses keep their order"
    if loop.jumps:
        return "it may be left early"
    if loop.contains(nodes.Bind):
        return "each trip binds an array for the next"
    pairs = list(dependences.conflicts(loop.body, loop.body, [(loop, "<")], loop.writes - outside))
    sums = {name for node in walk(loop.body) if _is_float_update(node) for name in node.writes}
    for one, other in pairs:
        if one.memlet.container not in sums:
            earlier, later = (f"{'writes' if each.is_write else 'reads'} {each.memlet}" for each in (one, other))
            return f"a trip {earlier}, and a later one {later}, which may be the same element"
    if pairs:
        return f"the rounding of `{pairs[0][0].memlet.container}` depends on their order; prange or fastmath allow any"
    return "it may raise after storing to an array that Python can see" if loop.raises else "it accumulates in place"


def _is_float_update(node: nodes.Node) -> bool:
    if not isinstance(node, nodes.Tasklet) or not isinstance(value := node.value, Operation):
        return False
    is_update = Read(value.dtype, node.output) in value.operands and value.name in REDUCTIONS | {"subtract"}
    return is_update and value.dtype.kind in "fc" and not node.output.symbols
