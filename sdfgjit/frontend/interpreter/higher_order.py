"""Lowerings of Python's functions that call other functions or look up attributes, and so need the evaluator."""

import ast
import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks import callees
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.registry import Role, replaces
from sdfgjit.frontend.core.values import Construction, Value
from sdfgjit.frontend.interpreter import iterator_loops  # noqa: F401  (It registers lowerings.)
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.python import members
from sdfgjit.frontend.python.iteration import mapped, rest_of, zip_
from sdfgjit.ir.index import Index


@replaces(map, role=Role.SPECIAL)
def _map(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    """Lower `map`, whose function is traced for each item when that is asked for."""
    b = evaluator.b
    function, *iterables = materialized(b, tuple(arguments)) or [None]
    if not iterables or not callees.is_lowered(b, function) or any(map(v.is_opaque, iterables)):
        raise UnsupportedError("this form of map", "write a loop")
    rows = zip_(b, *iterables)

    def apply(row: Any) -> Value:
        if not callees.takes(function, row, {}):
            raise UnsupportedError("mapping this function over these items", "write a loop")
        return evaluator.call(function, row, {})

    def rest(position: Index) -> Value:
        return Construction(itertools.starmap, (function, rest_of(rows, position)))

    return mapped(b, rows, apply, evaluator.frame.site(node), rest)


@replaces(getattr, role=Role.SPECIAL)
def _getattr(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    """Lower `getattr` with a constant name."""
    name = arguments[1] if len(arguments) in (2, 3) else None
    if type(name) is not str:
        raise UnsupportedError("an attribute whose name is known only at run time", "use a dict")
    if arguments[2:] and not _hasattr(evaluator, node, arguments[:2]):
        return arguments[2]
    if not evaluator.lowers_attribute(arguments[0], name) or isinstance(arguments[0], v.Choice):
        raise v.unsupported(f"the attribute `{name}` of {v.describe(arguments[0])}")
    return evaluator.attribute(node, name, arguments[0])


@replaces(hasattr, role=Role.SPECIAL)
def _hasattr(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    match arguments:
        case [owner, str(name)] if (found := members.has_attribute(owner, name)) is not None:
            return found
    raise v.unsupported("this form of hasattr")


@replaces(super, role=Role.SPECIAL)
def _super(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    match arguments:
        case [v.Foreign(value=type() as kind) as owner, v.Foreign() as instance] if isinstance(instance.value, kind):
            return evaluator.inputs.member(instance, f" after {owner.path}", partial(super, kind))
    raise v.unsupported("this form of super")
