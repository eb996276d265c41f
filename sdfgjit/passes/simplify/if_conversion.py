"""IfConversion and Predication: branches become selects.

IfConversion takes a branch that only sets a few scalars. A select cannot be mispredicted, and shows a reduction:

    if a[i] > 0.0:         ->    new = count + select(a[i] > 0.0, 1, 0)
      new = count + 1
    else:
      new = count

Predication takes a masked store of complex numbers, since vectorizers have no masked form for interleaved pairs:

    map i in 0:n:              ->    map i in 0:n:
      if mask[i]:                      z[i] = select(mask[i], z[i] * z[i], z[i])
        z[i] = z[i] * z[i]
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import body_cost
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.expr import Expr, Operation, Read, constant, select
from sdfgjit.ir.index import ZERO
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Map, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.scopes import Outside


def convert_branches(context: PassContext) -> SDFG:
    """The pass IfConversion."""

    def rewrite(branch: Branch, outside: Outside) -> Iterator[Tasklet]:
        chosen, otherwise = (_final_values(arm, branch, context.scalars) for arm in branch.bodies)
        require(body_cost(branch.then + branch.otherwise) <= tuning.IF_CONVERSION_MAX_WORK, "its arms are too costly")
        results = branch.writes & outside
        require(results and results <= chosen.keys() & otherwise.keys(), "its arms do not set the same results")
        require(branch.reads.isdisjoint(results), "it reads one of its own results")
        for name in sorted(results):
            value = _selected(branch.condition, chosen[name], otherwise[name])
            yield Tasklet(Memlet.element(name), value, line=branch.line)

    return context.rewrite_scopes(Branch, rewrite)


def predicate_stores(context: PassContext) -> SDFG:
    """The pass Predication."""

    def rewrite(nest: Map) -> Body:
        match perfect_nest(nest, Map):
            case maps, (Branch(then=(Tasklet(wcr=None) as store,), otherwise=()) as branch,):
                require(store.value.dtype.kind == "c", "a masked store of real numbers vectorizes as it is")
            case _:
                return (nest,)
        extents = {scope.symbol: scope.stop for scope in maps if scope.start is ZERO}
        require(store.output.symbols == extents.keys(), "its iterations do not each have an element of their own")
        for memlet in (store.output, *store.inputs):
            walked = tuple(extents.get(index.name or "") for index in memlet.subset)
            require(walked == context.data[memlet.container].shape, f"only the mask may keep {memlet} in bounds")
        # The unmasked elements are stored too.
        require(store.writes.isdisjoint(context.aliases.in_flight()), "a message may be arriving in its target")
        value = select(branch.condition, store.value, Read(store.value.dtype, store.output))
        return nested_in(maps, (replace(store, value=value),))

    return context.rewrite_nodes(Map, rewrite)


def _final_values(arm: Body, branch: Branch, scalars: frozenset[str]) -> dict[str, Expr]:
    """The value that an arm leaves in each scalar. Refuses an arm that must not run when the other is taken."""
    values: dict[str, Expr] = {}
    for node in arm:
        if not isinstance(node, Tasklet) or node.wcr or not node.writes <= scalars:
            raise Refused("an arm does more than set scalars")
        is_safe = all(memlet.container in scalars or memlet in branch.inputs for memlet in node.inputs)
        require(is_safe, "an arm loads an element that the condition does not")
        value = node.value.with_leaves(lambda x: values.get(x.memlet.container, x) if isinstance(x, Read) else x)
        values[node.output.container] = value
    return values


def _selected(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    """The select of two values. A conditional integer update becomes one by an operand that may change nothing."""
    match chosen:
        case Operation(name="add" | "bitwise_xor" | "bitwise_or", operands=(old, step)):
            if old is otherwise and old.dtype.kind in "iu":
                return Operation(old.dtype, chosen.name, (old, select(condition, step, constant(0, old.dtype))))
    return select(condition, chosen, otherwise)
