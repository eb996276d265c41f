"""Functions that are made in the image of a user's: translations, and those that forward a call."""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from sdfgjit.frontend.boundary.sources import Fixed
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.numba import operations
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.source import Definition

_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def entry(original: FunctionType, choose: Callable[..., Any], owner: object, has_signatures: bool) -> FunctionType:
    """A function that passes its arguments to `choose`, after `owner`, and then to the function which that gives."""
    # A signature may reject a default that a call has left out, so the entry must not fill it in.
    is_variadic = bool(has_signatures and original.__defaults__)
    body = "_sdfgjit_choose(_sdfgjit_function, {0})({0})"
    return _forwarding(original, body, is_variadic, _sdfgjit_choose=choose, _sdfgjit_function=owner)


def translated(
    original: FunctionType, definition: Definition, scope: dict[str, Any], boxes: bool
) -> tuple[FunctionType, FunctionType]:
    """The function for a translation, and the one for Python to call. They differ if the latter `boxes` the result."""
    function = _function_like(original, definition, scope)
    if not boxes:
        return function, function
    names = {"_sdfgjit_boxed": operations.boxed, "_sdfgjit_function": function}
    return function, _forwarding(original, "_sdfgjit_boxed(_sdfgjit_function({0}))", False, **names)


def traced(chosen: Callable[..., Any], name: str) -> v.Value:
    """The tracer's value for what an entry has chosen. It follows a function, and calls a bound method back."""
    return v.Foreign(chosen, Fixed(chosen), f"{name}@{id(chosen):x}")


def _function_like(original: FunctionType, definition: Definition, scope: dict[str, Any]) -> FunctionType:
    """A function that can be traced, with the name, file and defaults of the original."""
    code = traceable_code(definition, original.__code__.co_filename, ())
    made = trees.instantiated(code, {"__name__": original.__globals__.get("__name__"), **scope}, {})
    made.__name__, made.__qualname__ = original.__name__, original.__qualname__
    made.__defaults__, made.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    return made


def _forwarding(original: FunctionType, body: str, is_variadic: bool, /, **scope: Any) -> FunctionType:
    """A function with the original's parameters. `body` is an expression in which `{0}` passes them all on."""
    code = original.__code__
    names = code.co_varnames[: code.co_argcount]
    is_variadic |= bool(code.co_kwonlyargcount or code.co_posonlyargcount or code.co_flags & _VARIADIC)
    listed = "*args, **kwargs" if is_variadic else ", ".join(names)
    definition = ast.parse(f"def f({listed}): return {body.format(listed)}").body[0]
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=code.co_firstlineno, end_lineno=code.co_firstlineno)
    made = _function_like(original, trees.changed(definition, name=original.__name__), scope)
    if is_variadic:
        made.__defaults__ = made.__kwdefaults__ = None
    return made
