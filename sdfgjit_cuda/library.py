"""The expansions that library nodes have for a GPU."""

from sdfgjit import NativeCode
from sdfgjit.cxx.expressions import type_name
from sdfgjit.ir.expr import constant
from sdfgjit.nodes import Reduce, kept_axes, reduce_with_maps, resolution
from sdfgjit.ops.definition import Operand
from sdfgjit_cuda.code.values import Values
from sdfgjit_cuda.nodes import BLOCK_THREADS
from sdfgjit_cuda.passes.schedules.updates import identity

# The first is the default. It leaves the schedule to the optimizer, which uses the whole device for a large one.
Reduce.expansion("grid", target="cuda", builds=True)(reduce_with_maps)


@Reduce.expansion("block", target="cuda", builds=True)
def reduce_in_block(node: Reduce, x: Operand, y: Operand) -> NativeCode:
    """Code in which one block makes the results one after the other, which suits a node inside a map."""
    rank, kind, values = len(x.shape), type_name(y.dtype), Values({}, lambda line: None, False)
    kept, wcr = kept_axes(node, rank), resolution(node.wcr, node.identity, y.dtype)
    reduced = [axis for axis in range(rank) if axis not in kept]
    if [n for n in y.shape if n != 1] != [x.shape[axis] for axis in kept if x.shape[axis] != 1]:
        raise ValueError("y needs the extents of x that are not reduced")
    source = f"x({', '.join(f'i{axis}' for axis in range(rank))})"
    places = (f"i{axis}" for axis in kept if x.shape[axis] != 1)
    target = f"y({', '.join('0' if extent == 1 else next(places) for extent in y.shape)})"
    start = target if node.identity is None else values.expr(constant(node.identity, y.dtype))
    lines = [
        f"auto combine = {values.function(wcr, y.dtype)};",
        f"const long long terms = {' * '.join(f'x.shape[{axis}]' for axis in reduced) or 1};",
        *(f"for (long long i{axis} = 0; i{axis} < x.shape[{axis}]; ++i{axis})" for axis in kept),
        "{",
        f"    {kind} own = {values.expr(identity(wcr, y.dtype))};",
        f"    for (long long term = lane; term < terms; term += {BLOCK_THREADS}) {{",
        "        long long rest = term;",
        *(f"        const long long i{k} = rest % x.shape[{k}]; rest /= x.shape[{k}];" for k in reversed(reduced[1:])),
        *(f"        const long long i{k} = rest;" for k in reduced[:1]),
        f"        own = combine(own, sj::cast<{kind}>({source}));",
        "    }",
        "    own = sj::lane_group{}.combine(own, combine);",
        f"    if (lane == 0) {target} = combine({start}, own);",
        "}",
    ]
    return NativeCode("\n".join(lines), threads=BLOCK_THREADS)
