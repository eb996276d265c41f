"""Tells, of code that tracing has not reached yet, which calls will go to a library and be left to Python.

It looks at globals without guarding them. An answer may therefore decide how code is compiled, but not what it means.
"""

import ast
import inspect
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType, NoneType
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.callees import is_followed
from sdfgjit.frontend.callbacks.known import behaviour_of, is_method_of_generator
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.registry import Action, entry_of
from sdfgjit.frontend.introspection.classes import MISSING, Category, category_of
from sdfgjit.frontend.introspection.libraries import is_library, package_of
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.walking import children, walk

_NUMERIC_MEMBERS = frozenset(name for kind in (np.ndarray, np.float64, int, complex) for name in dir(kind))
_MOVES = (
    *(ast.Assign, ast.Expr, ast.If, ast.Pass, ast.Return, ast.Constant, ast.Name, ast.Tuple, ast.List, ast.keyword),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.JoinedStr, ast.FormattedValue),
)
_ROUTINE_TYPES = FunctionType, MethodDescriptorType, type(np.sum)
# The tracer follows the attributes of their objects, or calls them.
_TRANSPARENT_PACKAGES = "argparse", "builtins", "functools", "types"
# An object that only Python will see, and of which nothing more is known.
_SOME_OBJECT = object()


def is_numeric_member(name: str) -> bool:
    """Whether an object with this attribute may well be an array, a number or a random generator."""
    return name in _NUMERIC_MEMBERS or is_method_of_generator(name)


def goes_to_library(frame: Frame, call: ast.Call) -> bool:
    """Whether the call will be a callback to a library's function of which the tracer knows nothing."""
    function = peek(frame, call.func)
    if function is _SOME_OBJECT:
        return True
    if not _is_plain_routine(function) or is_followed(function):
        return False
    entry = entry_of(function)
    return not (entry.lowering or entry.is_foldable or behaviour_of(function)) and is_library(function)


def only_writes_out(frame: Frame, call: ast.Call) -> bool:
    """Whether the call goes to a function that prints or saves its arguments, and has no lowering."""
    function = peek(frame, call.func)
    behaviour = behaviour_of(function) if _is_plain_routine(function) and not entry_of(function).lowering else None
    return behaviour is not None and behaviour.action is Action.OUTPUT and behaviour.certain is NoneType


def is_cold(frame: Frame, node: ast.AST) -> bool:
    """Whether the code only moves values about and hands them to libraries, so that compiling it gains nothing.

    It computes no number itself, so Python gives the very bits that compiled code would.
    """
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "append" and len(node.args) == 1:
        return all(is_cold(frame, part) for part in children(node))
    if isinstance(node, ast.Call):
        # The variables may hold other values by then.
        is_global = not any(map(frame.encloses, trees.mentioned(node.func)))
        is_left_to_python = is_global and (goes_to_library(frame, node) or only_writes_out(frame, node))
        calls = [part for part in walk(node.func) if isinstance(part, ast.Call)]
        return is_left_to_python and all(is_cold(frame, part) for part in (*calls, *node.args, *node.keywords))
    is_store = isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
    return isinstance(node, _MOVES) and not is_store and all(is_cold(frame, part) for part in children(node))


def is_library_object(frame: Frame, node: ast.expr) -> bool:
    """Whether the expression gives an object whose attributes and items only Python will read."""
    return _class_of_object(frame, node) is not MISSING


def peek(frame: Frame, node: ast.expr) -> Any:
    """What a name or an attribute stands for now, or `MISSING`. A method is as its class holds it."""
    match node:
        case ast.Name(id=name) if frame.encloses(name):
            value = frame.variables.get(name, MISSING)
            return value.value if isinstance(value, v.Foreign) else value if type(value) is ModuleType else MISSING
        case ast.Name(id=name):
            return frame.globals.get(name, frame.function.value.__builtins__.get(name, MISSING))
        case ast.Attribute(attr=name) if type(module := peek(frame, node.value)) is ModuleType:
            # NumPy's `__getattr__` gives submodules, whose functions the tracer may know.
            is_computed = "__getattr__" in vars(module) and is_library(module) and package_of(module) != "numpy"
            return vars(module).get(name, _SOME_OBJECT if is_computed else MISSING)
        case ast.Attribute(attr=name) if (kind := _class_of_object(frame, node.value)) is not MISSING:
            if kind is not None:
                return inspect.getattr_static(kind, name, MISSING)
            # An object that has just been fetched may be of a class that is worth compiling for.
            return MISSING if is_numeric_member(name) and not isinstance(node.value, ast.Name) else _SOME_OBJECT
    return MISSING


def _is_plain_routine(function: Any) -> bool:
    """Whether the value is a function or a class that is bound to no object, and runs no code if it is inspected."""
    if type(function) is BuiltinFunctionType:
        return type(function.__self__) is ModuleType
    return type(function) in _ROUTINE_TYPES or (issubclass(type(function), type) and is_library_class(function))


def _class_of_object(frame: Frame, node: ast.expr) -> Any:
    """The class of a library's object that the expression gives, None if that is unknown, or else `MISSING`."""
    match node:
        case ast.Call():
            return None if goes_to_library(frame, node) else MISSING
        case ast.Attribute() | ast.Subscript():
            return None if _class_of_object(frame, node.value) is None else MISSING
        case ast.Name() if isinstance(value := frame.variables.get(node.id), v.Opaque):
            return value.kind if value.kind is None or is_hidden_class(value.kind) else MISSING
        case ast.Name() if (found := peek(frame, node)) is not MISSING:
            kind: type = type(found)
            return kind if is_hidden_class(kind) else MISSING
    return MISSING


@lru_cache(maxsize=256)
def is_hidden_class(kind: Any) -> bool:
    """Whether the class is a library's, and its instances have only numeric members that the tracer knows of."""
    if not is_library_class(kind):
        return False
    members = (pair for base in kind.__mro__[:-1] for pair in vars(base).items())
    known = (name for name, member in members if entry_of(member).lowering or entry_of(member).behaviour)
    return all(map(is_numeric_member, known))


def is_library_class(kind: Any) -> bool:
    """Whether the class is a library's, and compiled code can hold its instances only as Python objects."""
    is_transparent = package_of(kind) in _TRANSPARENT_PACKAGES or issubclass(kind, (np.generic, np.dtype, np.ufunc))
    return category_of(kind) is Category.OTHER and is_library(kind) and not is_transparent
