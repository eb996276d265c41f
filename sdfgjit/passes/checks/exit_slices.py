"""The slice of a loop that decides whether a check fails: the checks and what they depend on, without the stores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sdfgjit.analysis.cost import ROUNDED_FREELY
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.analysis.slicing import live_nodes, restricted
from sdfgjit.ir.bodies import renamed, rewrite_bodies, rewrite_kind, walk
from sdfgjit.ir.expr import BOOL, FLOAT64, Expr, Operation, Read, any_of, compare, constant, negation, operation
from sdfgjit.ir.index import minimum
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Check, Counted, Loop, Map, Node, State, Tasklet, While
from sdfgjit.passes.primitives.exits import reduced_beyond

# Stands for a container in the reads that may see one of the loop's own stores.
_STORED = "#stored"
# By function of a float64: the least argument with a result that is not NaN, and a little less than the greatest
# with one that is finite.
_LEAST_IN_DOMAIN = dict.fromkeys(("sqrt", "log", "log2", "log10"), 0.0) | {"log1p": -1.0, "arccosh": 1.0}
_SURELY_FINITE = {"exp": 709.78, "expm1": 709.78, "exp2": 1023.99, "sinh": 710.47, "cosh": 710.47}


def exit_slice(scope: Counted, private: frozenset[str], dependences: Dependences) -> Map | None:
    """A map that stores only to `private`, and fails if the scope would. None if the checks need the other stores.

    It may also fail where a function comes close to overflowing.
    """

    def without_stores(body: Body, stored: frozenset[str]) -> Iterator[Node]:
        for node in body:
            later = stored | dependences.aliases.sharing(node.writes - private)
            # A trip sees what the earlier ones have stored. An iteration of a map does not.
            seen = later if isinstance(node, (Loop, While)) else stored
            if node.bodies or node.writes <= private:
                kept = node.with_bodies(partial(without_stores, stored=seen))
                for name in sorted(seen & kept.reads):
                    (kept,) = renamed((kept,), name, _STORED)
                yield kept
            elif not node.writes.isdisjoint(private):
                later |= node.writes
            stored = later

    cheaper = rewrite_bodies((scope,), lambda body: _with_cheaper_checks(body, dependences))
    (whole,) = without_stores(cheaper, frozenset())
    (needed,) = restricted((whole,), live_nodes((whole,), dependences.aliases))
    assert isinstance(needed, Counted)
    if _STORED in needed.touches:
        return None
    return Map(needed.symbol, needed.start, needed.stop, needed.body, line=scope.line)


def without_repeats(scan: Counted) -> Counted:
    """The slice with one iteration for each map whose iterations all make the same checks."""

    def rewrite(scope: Map) -> Body:
        varies = scope.symbol in State(scope.body).symbols or reduced_beyond(scope)
        return (scope if varies else replace(scope, stop=minimum(scope.stop, scope.start + 1)),)

    (shorter,) = rewrite_kind((scan,), Map, rewrite)
    assert isinstance(shorter, Counted)
    return shorter


def is_reproducible(scope: Node, fastmath: bool) -> bool:
    """Whether two copies compute the same bits. If not, an index could pass its check in one and fail in the other."""
    for node in walk((scope,)):
        if isinstance(node, LibraryCall) or (isinstance(node, Loop) and (node.regroup or node.is_sum)):
            return False
        if isinstance(node, Tasklet) and node.wcr and node.value.dtype.kind in "fc":
            return False
        for part in (part for expr in node.parts if isinstance(expr, Expr) for part in expr.operations):
            may_differ = fastmath or part.name in ROUNDED_FREELY or part.operands[0].dtype.kind == "c"
            if may_differ and part.dtype.kind in "fc":
                return False
    return True


def _with_cheaper_checks(body: Body, dependences: Dependences) -> Iterator[Node]:
    """The body with checks that test a function's argument rather than its result."""
    values: dict[Expr, Expr] = {}  # By scalar, an expression that still has its value.
    for node in body:
        yield replace(node, condition=_stricter(node.condition, values)) if isinstance(node, Check) else node
        changed = dependences.changes(node)
        values = {
            scalar: value
            for scalar, value in values.items()
            if changed.isdisjoint(memlet.container for memlet in scalar.reads + value.reads)
        }
        if isinstance(node, Tasklet) and not (node.wcr or node.output.subset) and changed.isdisjoint(node.reads):
            values[Read(node.value.dtype, node.output)] = node.value


def _stricter(condition: Expr, values: dict[Expr, Expr], is_negated: bool = False) -> Expr:
    """A condition that implies the given one, or under a negation, one that follows from it."""
    match condition:
        case Operation(name="logical_and" | "logical_or" | "logical_not" as name, operands=operands):
            is_negated ^= name == "logical_not"
            return operation(name, BOOL, *(_stricter(operand, values, is_negated) for operand in operands))
        case Operation(name="isnan" | "isinf" as test, operands=(result,)) if is_negated:
            match values.get(result, result):
                case Operation(name=function, operands=(argument,)) if argument.dtype == FLOAT64:
                    return (_may_be_nan if test == "isnan" else _may_be_infinite)(function, argument) or condition
    return condition


def _may_be_nan(function: str, argument: Expr) -> Expr | None:
    """A test of the argument that holds wherever the function gives NaN, if one is known."""
    if function in _LEAST_IN_DOMAIN:
        return negation(compare("greater_equal", argument, constant(_LEAST_IN_DOMAIN[function], FLOAT64)))
    if function in ("arcsin", "arccos", "arctanh"):
        return negation(compare("less_equal", operation("absolute", FLOAT64, argument), 1))
    return negation(operation("isfinite", BOOL, argument)) if function in ("sin", "cos", "tan") else None


def _may_be_infinite(function: str, argument: Expr) -> Expr | None:
    """A test of the argument that holds wherever the function gives an infinity, if one is known."""
    if function in _SURELY_FINITE:
        size = operation("absolute", FLOAT64, argument) if function in ("sinh", "cosh") else argument
        return compare("greater", size, constant(_SURELY_FINITE[function], FLOAT64))
    if function in ("log", "log2", "log10", "log1p"):
        is_pole = compare("equal", argument, constant(_LEAST_IN_DOMAIN[function], FLOAT64))
        return any_of(is_pole, operation("isinf", BOOL, argument))
    return None
