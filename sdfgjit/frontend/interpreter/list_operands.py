"""Converts a real list that a loop hands to NumPy only once, as the call begins.

The array becomes an argument of the program. That is right only if nothing can change the list before its last use,
which is checked when the trace is complete. Otherwise each use is a callback.
"""

from collections.abc import Set
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.overhead import ARBITRARY
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.retracing import RetraceHint, Treatment
from sdfgjit.frontend.core.types import ITEM, NumberKind, ObjectKind, TupleKind, Type
from sdfgjit.frontend.core.values import ArrayValue, Opaque, Value
from sdfgjit.frontend.sequences.collecting import of_array
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find


def is_from_numpy(function: Value) -> bool:
    """Whether the function is one of NumPy's, or a method of an array or a ufunc."""
    if isinstance(function, v.Method):
        return isinstance(function.owner, (ArrayValue, np.ufunc))
    is_known = not isinstance(function, v.Traced)
    return isinstance(function, np.ufunc) or (is_known and str(getattr(function, "__module__", "")).startswith("numpy"))


def converted(emitter: Emitter, operand: Value) -> Any:
    """An operand of NumPy's, or a tuple of them, with a fixed list for each real one that can have one."""
    inputs, b = emitter.inputs, emitter.inputs.b
    if type(operand) is tuple:
        parts = tuple(converted(emitter, part) for part in operand)
        return parts if any(new is not old for new, old in zip(parts, operand, strict=True)) else operand
    if not (isinstance(operand, Opaque) and operand.kind is list and b.open_loops):
        return operand
    source, form = inputs.sources.get(operand.container), _form(operand.hints.get(ITEM))
    retrace_hint = Treatment.OBJECT, (converted, b.line)
    if not source or not form or inputs.homes or b.recursions or b.has_hint(*retrace_hint):
        return operand
    column = inputs.member(v.Foreign(None, source, operand.container), ".members", partial(_as_array, *form))
    if not isinstance(column, ArrayValue):
        return operand
    _require_unchanged(emitter, column, retrace_hint)
    return of_array(b, column, form[0], retrace_hint)


def _form(member: Type | None, depth: int = 1) -> tuple[type, int] | None:
    """The class of the numbers in a list whose first member has this type, and how deep they lie."""
    match member.kinds if member else ():
        case [NumberKind(kind)]:
            return kind, depth
        case [TupleKind(members=[first, *_])] if depth == 1:
            return _form(first, 2)
        case [ObjectKind(kind, hints)] if depth == 1 and kind is list:
            return _form(hints.get(ITEM), 2)
    return None


def _as_array(kind: type, depth: int, members: Any) -> Any:
    """At run time: the array of a list, or None unless that is rectangular and has only numbers of this class."""
    if type(members) is not list or (depth > 1 and not set(map(type, members)) <= {list, tuple}):
        return None
    if set(map(type, chain.from_iterable(members) if depth > 1 else members)) != {kind}:
        return None
    try:
        return np.array(members, v.dtype_of(kind(0)))
    except (OverflowError, ValueError):
        return None


def _require_unchanged(emitter: Emitter, column: ArrayValue, retrace_hint: RetraceHint) -> None:
    """Have the trace made again with the hint, unless it turns out to change no list while the column is in use."""
    inputs, b = emitter.inputs, emitter.inputs.b
    b.will_change(b.entry)
    doubt = b.entry.include(Draft())
    doubt.retrace_hint = retrace_hint

    def may_change_a_list(node: nodes.Callback) -> bool:
        cost = emitter.overheads.get(node.function)
        is_plain_store = not node.name and cost is not None and cost.overhead != ARBITRARY
        return node.is_visible and not node.is_confined and not is_plain_store

    def settle(read: Set[str]) -> None:
        body, sharing = b.draft.finished(), b.aliases.sharing(column.container)
        end = max((place for place, node in enumerate(body, 1) if not sharing.isdisjoint(node.reads)), default=0)
        if not inputs.changes_lists and not any(map(may_change_a_list, find(nodes.Callback, body[:end]))):
            doubt.retrace_hint = None

    b.late_fixups.append(settle)
