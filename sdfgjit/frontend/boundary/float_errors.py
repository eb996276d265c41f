"""Tells whether the caller has asked to hear of floating-point errors. Only NumPy itself can report them."""

import sys
import warnings
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

# NumPy keeps what `errstate` and `seterr` have set in one object, which it replaces at every change.
ERROR_STATE: ContextVar[Any] = np._core.umath._extobj_contextvar  # type: ignore[attr-defined]
# From Python 3.14 on, a context may have warning filters of its own.
HAS_GLOBAL_FILTERS = not getattr(sys.flags, "context_aware_warnings", False)
_last: tuple[Any, list[Any], bool] = None, [], False


def warning_filters() -> list[Any]:
    """The filters in force, the first match winning."""
    filters: Any = warnings.filters if HAS_GLOBAL_FILTERS else warnings._get_filters()  # type: ignore[attr-defined]
    return filters  # type: ignore[no-any-return]


def are_reported() -> bool:
    """Whether a floating-point error would raise, call a handler or be logged."""
    global _last
    state, filters, answer = _last
    if state is not ERROR_STATE.get() or filters != warning_filters():
        answer = bool(set(np.geterr().values()) - {"ignore", "warn"}) or _warnings_raise()
        _last = ERROR_STATE.get(), list(warning_filters()), answer
    return answer


def _warnings_raise() -> bool:
    """Whether a filter turns any of NumPy's floating-point warnings into an exception."""
    for action, message, category, module, line in warning_filters():
        # NumPy gives a `RuntimeWarning`, or its subclass `ComplexWarning`.
        if action == "error" and issubclass(np.exceptions.ComplexWarning, category):
            if message is None or any(map(message.match, _messages())):
                return True
        if issubclass(RuntimeWarning, category) and message is None and module is None and not line:
            return False  # It takes every warning that is left.
    return False


@cache
def _messages() -> list[str]:
    """The texts of NumPy's floating-point warnings."""
    ufuncs = [name for name, member in vars(np).items() if isinstance(member, np.ufunc)]
    errors, operations = ("divide by zero", "overflow", "underflow", "invalid value"), ("cast", "reduce", "accumulate")
    messages = [f"{error} encountered in {operation}" for error in errors for operation in (*ufuncs, *operations)]
    messages += [message.replace(" in ", " in scalar ") for message in messages]
    messages += ["Mean of empty slice", "All-NaN slice encountered", "Degrees of freedom <= 0 for slice"]
    return [*messages, "Casting complex values to real discards the imaginary part"]
