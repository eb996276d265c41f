"""Traces a loop's body once for each memory order that its arrays may have, so that each version fuses as usual."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from sdfgjit.frontend.control import Control
from sdfgjit.frontend.merge import choice, layout_of
from sdfgjit.frontend.values import ArrayValue, Choice, Value
from sdfgjit.ir.expr import Expr

# Beyond this many branches inside each other, each operation branches for itself.
_DEEPEST = 3


def for_each_layout(
    control: Control, names: Collection[str], live: Collection[str], body: Callable[[], None], depth: int = 0
) -> None:
    """Trace the body with one order for each of the variables `names`. Those in `live` are used after it."""
    frame = control.frame
    found = next((value for name in sorted(names) if _varies_in_layout(value := frame.variables.get(name))), None)
    if found is None or depth == _DEEPEST:
        return body()
    condition, before = found.alternatives[0][0], dict(frame.variables)

    def version(holds: bool) -> None:
        decided = {name: _given(condition, holds, value) for name, value in before.items()}
        frame.variables = dict(decided)
        for_each_layout(control, names, live, body, depth + 1)
        # What the body left alone needs no merging.
        frame.variables |= {name: before[name] for name, x in decided.items() if frame.variables.get(name) is x}

    control.branch(condition, live, partial(version, True), partial(version, False))


def _varies_in_layout(value: Value) -> bool:
    members = [member for _, member in value.alternatives] if isinstance(value, Choice) else []
    given = [member for member in members if isinstance(member, ArrayValue)]
    return len({(array.ndim, layout_of(array)) for array in given}) > len({array.ndim for array in given})


def _given(condition: Expr, holds: bool, value: Value) -> Value:
    """The value, where the condition is known to hold or not to."""
    if not isinstance(value, Choice) or value.alternatives[0][0] is not condition:
        return value
    return value.alternatives[0][1] if holds else choice(value.alternatives[1:])
