"""Functions that are made in the image of a user's: translations, and those that forward a call."""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from sdfgjit.frontend.boundary.sources import Fixed
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.numba import operations
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.source import Definition

_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def entry(original: FunctionType, choose: Callable[..., Any], owner: object, is_variadic: bool) -> FunctionType:
    """A function that passes its arguments to `choose`, after `owner`, and then to the function which that gives.

    It has the original's parameters, unless it `is_variadic`. That suits a function with signatures and defaults, since
    a signature may reject a default that a call has left out.
    """
    body = "_sdfgjit_choose(_sdfgjit_function, {0})({0})"
    return _forwarding(original, body, is_variadic, _sdfgjit_choose=choose, _sdfgjit_function=owner)


def with_parameters(function: FunctionType, count: int) -> FunctionType:
    """A function that passes this many arguments on to a variadic one. Only such a function gets a dispatch stub."""
    names = ", ".join(f"x{place}" for place in range(count))
    return _of_source(function, f"def f({names}): return _sdfgjit_function({names})", {"_sdfgjit_function": function})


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
    module = original.__globals__.get("__name__")
    # The tracer does not step into a function that says that it is a library's.
    made = trees.instantiated(code, {"__name__": f"<{module}>" if is_library(original) else module, **scope}, {})
    made.__name__, made.__qualname__ = original.__name__, original.__qualname__
    made.__defaults__, made.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    return made


def _forwarding(original: FunctionType, body: str, is_variadic: bool, /, **scope: Any) -> FunctionType:
    """A function with the original's parameters. `body` is an expression in which `{0}` passes them all on."""
    code = original.__code__
    names = code.co_varnames[: code.co_argcount]
    is_variadic |= bool(code.co_kwonlyargcount or code.co_posonlyargcount or code.co_flags & _VARIADIC)
    listed = "*args, **kwargs" if is_variadic else ", ".join(names)
    made = _of_source(original, f"def f({listed}): return {body.format(listed)}", scope)
    if is_variadic:
        made.__defaults__ = made.__kwdefaults__ = None
    return made


def _of_source(original: FunctionType, source: str, scope: dict[str, Any]) -> FunctionType:
    """The function with this source, placed on the original's first line."""
    definition, line = ast.parse(source).body[0], original.__code__.co_firstlineno
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, end_lineno=line)
    return _function_like(original, trees.changed(definition, name=original.__name__), scope)
