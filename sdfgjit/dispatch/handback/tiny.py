"""Functions that do less than it takes to check their guards and enter their program. Python runs those at once."""

import dis
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from sdfgjit.dispatch.meter import Meter
from sdfgjit.dispatch.native.metering import count_calls
from sdfgjit.dispatch.native.writer import ObjectWriter
from sdfgjit.frontend.callbacks.overhead import net_saving
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.tracer import Trace

# In microseconds: what entering a program costs through a stub and through Python, and what each guard or input adds.
_BY_STUB, _BY_PYTHON, _PER_INPUT = 0.1, 5.0, 0.02


def is_tiny(function: FunctionType, traced: Trace, arguments: tuple[Any, ...], can_have_stub: bool) -> bool:
    """Return whether Python is quicker for all calls with arguments of these classes, whatever the guards say."""
    cost = (_BY_STUB if can_have_stub else _BY_PYTHON) + _PER_INPUT * (len(traced.guards) + len(traced.sources))
    if net_saving(traced.sdfg.body) >= cost or any(map(callable, arguments)):
        return False
    if not all(guard.holds(arguments) for guard in traced.guards):
        return False
    inputs = [*arguments, *(source(arguments) for source in traced.sources.values())]
    guarded = [guard.source(arguments) for guard in traced.guards]
    if any(isinstance(value, np.ndarray) for value in (*inputs, *guarded)):
        return False
    helpers = [value for value in guarded if isinstance(value, FunctionType) and not is_library(value)]
    return all(map(_hides_no_work, (function, *helpers)))


def _hides_no_work(function: FunctionType) -> bool:
    """Return whether the function has no loop, and no call on a path that the trace may not have taken."""
    names = {instruction.opname for instruction in dis.get_instructions(function)}
    has_branch, has_call = any("JUMP" in name for name in names), any("CALL" in name for name in names)
    return not (any("BACKWARD" in name for name in names) or (has_branch and has_call))


def shortcut(
    function: FunctionType, values: Sequence[Any], names: Sequence[str], meter: Meter, following: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a stub that passes calls like this one to the function, and others to `following`.

    `values` are a call's arguments, of which the last go by the `names`.
    """
    out = ObjectWriter()

    def pass_to(target: Callable[..., Any]) -> str:
        return out.api("ptr", "PyObject_Vectorcall", out.constant(target), "%args", "i64 %count", "%names")

    result = out.slot("ptr", "null")
    with out.attempt():
        out.require(out.compare("eq", "%count", len(values) - len(names)))
        out.require(out.compare("ne" if names else "eq", "%names", "null", "ptr"))
        if names:
            out.require(out.has_length("%names", len(names)))
        for position, name in enumerate(names):
            out.require(out.is_(out.api("ptr", "PyTuple_GetItem", "%names", f"i64 {position}"), name))
        for position, value in enumerate(values):
            out.require(out.has_type(out.field("ptr", "%args", 8 * position), type(value)))
        out.require(out.is_(out.api("ptr", "PyFunction_GetCode", out.constant(function)), function.__code__))
        count_calls(out, meter, 1)
        out.store("ptr", pass_to(function), result)
        out.jump("leave")
    out.store("ptr", pass_to(following), result)
    out.enter("leave")
    out.do(f"ret ptr {out.field('ptr', result)}")
    return out.load()
