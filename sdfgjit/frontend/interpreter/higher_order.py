"""Python's functions that call other functions or look up attributes, and so need the evaluator."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.registry import Role, replaces
from sdfgjit.frontend.core.retracing import Treatment, avoidable
from sdfgjit.frontend.core.values import Construction, Value
from sdfgjit.frontend.python import members
from sdfgjit.frontend.python.iteration import derived, rest_of, zip_
from sdfgjit.ir.index import Index

if TYPE_CHECKING:
    from sdfgjit.frontend.interpreter.expressions import Evaluator


@replaces(map, role=Role.SPECIAL)
def _map(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    b, retrace_hint = evaluator.b, (Treatment.CALLBACK, evaluator.frame.site(node))
    function, *iterables = materialized(b, tuple(arguments)) or [None]
    if not iterables or not evaluator.call.is_lowered(function) or any(map(v.is_opaque, iterables)):
        raise UnsupportedError("this form of map", "write a loop")
    rows = zip_(b, *iterables)

    def item(position: Index) -> Value:
        try:
            row = rows.item(position)
            if not evaluator.call.takes(function, row, {}):
                raise UnsupportedError("mapping this function over these items", "write a loop")
            return materialized(b, evaluator.call(function, row, {}))
        except UnsupportedError as error:
            raise avoidable(error, [retrace_hint]) from None

    made = derived(b, rows, item, lambda k: Construction(itertools.starmap, (function, rest_of(rows, k))))
    made.regroup, made.retrace_hint, made.runs_code = False, retrace_hint, True
    return made


@replaces(getattr, role=Role.SPECIAL)
def _getattr(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    if len(arguments) not in (2, 3) or type(name := arguments[1]) is not str:
        raise UnsupportedError("an attribute whose name is known only at run time", "use a dict")
    if arguments[2:] and not _hasattr(evaluator, node, arguments[:2]):
        return arguments[2]
    if not evaluator.lowers_attribute(arguments[0], name) or isinstance(arguments[0], v.Choice):
        raise UnsupportedError(f"the attribute `{name}` of {v.describe(arguments[0])}", v.MOVE_IT_OUT)
    return evaluator.attribute(node, name, arguments[0])


@replaces(hasattr, role=Role.SPECIAL)
def _hasattr(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    match arguments:
        case [owner, str(name)] if (found := members.has_attribute(owner, name)) is not None:
            return found
    raise UnsupportedError("this form of hasattr", v.MOVE_IT_OUT)


@replaces(super, role=Role.SPECIAL)
def _super(evaluator: Evaluator, node: ast.Call, arguments: Sequence[Value]) -> Value:
    match arguments:
        case [v.Foreign(value=type() as kind), v.Foreign() as instance] if isinstance(instance.value, kind):
            return evaluator.inputs.member(instance, f" after {arguments[0].path}", partial(super, kind))
    raise UnsupportedError("this form of super", v.MOVE_IT_OUT)


LOWERINGS = (super, map, getattr, hasattr)  # SHIM
