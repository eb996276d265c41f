"""Turns a branch that only sets a few scalars into selects, which cannot be mispredicted and show reductions."""

from collections.abc import Iterable

from sdfgjit.analysis.cost import body_cost
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import Expr, Operation, Read, constant, select
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each

_DEAREST_ARMS = 12


def convert_branches(sdfg: SDFG) -> SDFG:
    scalars = {name for name, data in sdfg.data.items() if isinstance(data, Scalar)}

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if (
            not isinstance(node, Branch)
            or not is_legal(node, scalars)
            or body_cost(node.then + node.otherwise) > _DEAREST_ARMS
        ):
            return (node,)
        chosen, otherwise = _final_values(node.then), _final_values(node.otherwise)
        results = sorted(node.writes & outside)
        if (
            not results
            or not all(name in chosen and name in otherwise for name in results)
            or not node.reads.isdisjoint(results)
        ):
            return (node,)
        return (
            Tasklet(Memlet.element(name), _selected(node.condition, chosen[name], otherwise[name]), line=node.line)
            for name in results
        )

    return rewrite_each(sdfg, rewrite)


def is_legal(branch: Branch, scalars: set[str]) -> bool:
    """Both arms will run, so they may only load the elements that the condition loads anyway."""
    arms = branch.then + branch.otherwise
    if not all(isinstance(node, Tasklet) and not node.wcr and node.writes <= scalars for node in arms):
        return False
    return all(memlet.container in scalars or memlet in branch.inputs for node in arms for memlet in node.inputs)


def _final_values(arm: Body) -> dict[str, Expr]:
    values: dict[str, Expr] = {}
    for node in arm:
        assert isinstance(node, Tasklet)
        value = node.value.with_leaves(lambda x: values.get(x.memlet.container, x) if isinstance(x, Read) else x)
        values[node.output.container] = value
    return values


def _selected(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    """A conditional integer update becomes an unconditional one, by an operand that changes nothing."""
    match chosen:
        case Operation(name="add" | "bitwise_xor" | "bitwise_or", operands=(old, step)) if (
            old is otherwise and old.dtype.kind in "iu"
        ):
            return Operation(old.dtype, chosen.name, (old, select(condition, step, constant(0, old.dtype))))
    return select(condition, chosen, otherwise)
