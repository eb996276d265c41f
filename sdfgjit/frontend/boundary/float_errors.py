"""Tells whether the caller has asked to hear of floating-point errors. Only NumPy itself can report them."""

import sys
import warnings
from contextvars import ContextVar
from typing import Any

import numpy as np

# NumPy keeps what `errstate` and `seterr` have set in one object, which it replaces at every change.
ERROR_STATE: ContextVar[Any] = np._core.umath._extobj_contextvar  # type: ignore[attr-defined]
# From Python 3.14 on, a context may have warning filters of its own.
HAS_GLOBAL_FILTERS = not getattr(sys.flags, "context_aware_warnings", False)
_MESSAGES = [
    f"{error} encountered in {operation}"
    for error in ("divide by zero", "overflow", "underflow", "invalid value")
    for operation in (*sorted(vars(np)), "cast", "reduce", "accumulate")
    if isinstance(vars(np).get(operation, np.add), np.ufunc)
]
_MESSAGES += [message.replace(" in ", " in scalar ") for message in _MESSAGES]
_MESSAGES += ["Mean of empty slice", "All-NaN slice encountered", "Degrees of freedom <= 0 for slice"]
_MESSAGES += ["Casting complex values to real discards the imaginary part"]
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
            if message is None or any(map(message.match, _MESSAGES)):
                return True
        if issubclass(RuntimeWarning, category) and message is None and module is None and not line:
            return False  # It takes every warning that is left.
    return False
