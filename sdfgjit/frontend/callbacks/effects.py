"""What a callback may do, judged by the function that it calls and by what that is given."""

from __future__ import annotations

import ast
import inspect
import io
import operator
import random
import sys
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from sdfgjit.frontend import values as v
from sdfgjit.frontend.callbacks.boxing import Use
from sdfgjit.frontend.registry import Replacement
from sdfgjit.frontend.values import Value

_PURE_MODULES = {"numpy.fft", "numpy.linalg", "math", "cmath"}
_PURE_MODULES |= {f"scipy.{name}" for name in "fft linalg ndimage signal spatial special".split()}
_WRITERS = set("at copyto fill fill_diagonal partition place put put_along_axis putmask shuffle sort".split())
_WRITERS |= {"byteswap", "dump", "save", "savetxt", "savez", "savez_compressed", "tofile", "set_workers"}
_CONSUMING = {abs, all, any, ascii, bool, callable, complex, float, format, hasattr, hash, int, isinstance, len}
_CONSUMING |= {range, repr, round, str, type, operator.index}
_READING = {dict, enumerate, frozenset, iter, list, reversed, set, sorted, sum, tuple, zip}
_READING_METHODS = {"copy", "count", "get", "index", "items", "keys", "values"}
_CONTAINERS = (list, dict, set, deque)
_INERT = (str, bytes, int, range, slice, np.ndarray, np.generic, np.dtype, random.Random, io.IOBase)
_INERT += (np.random.Generator, np.random.RandomState)  # type: ignore[assignment]


@dataclass(frozen=True)
class Operation:
    """A callback as far as the tracer knows it. `function` is None for an operator, or if it is unknown."""

    node: ast.AST
    operands: Mapping[ast.AST, Value]
    function: Any = None
    owner: Value = None  # For a method.
    # Whether the node has parts that were not traced.
    has_code: bool = False

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", ""))

    @property
    def is_pure(self) -> bool:
        """Whether it is a library's function of its arguments alone, that changes none of them."""
        function = self.function
        if not isinstance(self.node, ast.Call) or any(
            each.arg in ("out", "output", None) for each in self.node.keywords
        ):
            return False
        if isinstance(function, np.ufunc):
            return len(self.node.args) <= function.nin and "vectorized" not in self.name
        if self.owner is not None:
            is_array = isinstance(self.owner, (v.ArrayValue, np.ufunc)) or v.is_number(self.owner)
            return is_array and function is not None and self.name not in _WRITERS
        if self.name in _WRITERS and function is not np.sort and function is not np.partition:
            return False
        module = ".".join(_module(function).split(".")[:2])
        return type(function) is type(np.sum) or (module in _PURE_MODULES and not isinstance(function, type))


@dataclass(frozen=True)
class Effects:
    use: Use
    # It may run the user's code, or change a global, attribute or container that the trace has read.
    is_wild: bool = False
    is_visible: bool = False
    # An object that it gives cannot lead to anything that the trace has read.
    gives_own: bool = True
    # It can reach no array but those that it is given.
    is_confined: bool = False


def effects_of(operation: Operation) -> Effects:
    use = _use(operation)
    if isinstance(node := operation.node, ast.Attribute) and _is_stored(operation.operands[node.value], node.attr):
        return Effects(use, gives_own=getattr(operation.operands[node.value], "is_own", False))
    parts = [part for operand in operation.operands.values() for part in v.within(operand)]
    is_call = isinstance(operation.node, ast.Call)
    if operation.has_code or (is_call and not is_library(operation.function)):
        return Effects(Use.KEPT, True, True, False)
    if not all(_is_inert(part, use) for part in parts):
        return Effects(use, True, True, False)
    is_outside = any(_is_outside(part) for part in parts)
    changed = _changed(operation)
    is_private = isinstance(changed, v.Opaque) and changed.is_own and changed.kind in _CONTAINERS
    is_silent = operation.is_pure or (use is not Use.KEPT and not (is_call and _has_output(operation)))
    is_confined = not any(map(_may_lead_to_arrays, parts))
    return Effects(use, False, not (is_private or is_silent), use is Use.CONSUMED or not is_outside, is_confined)


def is_intercepted(kind: type | None, method: str) -> bool:
    return isinstance(inspect.getattr_static(kind, method, None), FunctionType)


def _is_stored(owner: Value, name: str) -> bool:
    """Whether reading the attribute runs no code."""
    if (kind := v.class_of(owner)) is None or any(
        is_intercepted(kind, f"__{x}__") for x in ("getattr", "getattribute")
    ):
        return False
    found = inspect.getattr_static(kind, name, None)
    return not isinstance(owner, v.Choice) and (not hasattr(found, "__get__") or inspect.ismemberdescriptor(found))


def is_library(thing: Any) -> bool:
    """Whether a function, class or module is known not to be the user's."""
    if isinstance(getattr(thing, "__objclass__", None), type):
        thing = thing.__objclass__
    if isinstance(thing, np.ufunc):
        return "vectorized" not in thing.__name__  # It wraps a Python function.
    if inspect.isbuiltin(thing) and not isinstance(thing.__self__, (ModuleType, type(None))):
        thing = thing.__self__ if isinstance(thing.__self__, type) else type(thing.__self__)
    return _module(thing).partition(".")[0] in LIBRARIES


LIBRARIES = (sys.stdlib_module_names - {"__main__"}) | {"matplotlib", "mpi4py", "numpy", "numba", "pandas", "scipy"}


def _module(thing: Any) -> str:
    return str(thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or "")


def _changed(operation: Operation) -> Value:
    """The object that a method or an assignment to an item works on."""
    match operation.node:
        case ast.Assign(targets=[ast.Subscript(value=owner)]) | ast.Delete(targets=[ast.Subscript(value=owner)]):
            return operation.operands.get(owner)
    return operation.owner


def _has_output(operation: Operation) -> bool:
    function = operation.function
    return not (_among(function, _CONSUMING | _READING) or isinstance(operation.owner, (str, v.Opaque, list, dict)))


def _use(operation: Operation) -> Use:
    node, function = operation.node, operation.function
    if isinstance(node, (ast.JoinedStr, ast.Compare, ast.UnaryOp)):
        return Use.CONSUMED
    if isinstance(node, ast.Assign):
        is_array = isinstance(changed := _changed(operation), v.ArrayValue) or v.class_of(changed) in (
            np.ndarray,
            np.memmap,
        )
        return Use.KEPT if not is_array else Use.CONSUMED
    if isinstance(node, (ast.BinOp, ast.Subscript, ast.Attribute, ast.Name)):
        return Use.READ
    if not isinstance(node, ast.Call):
        return Use.KEPT
    if function is print or _among(function, _CONSUMING) or v.class_of(operation.owner) is str or operation.is_pure:
        return Use.CONSUMED
    is_query = operation.name in _READING_METHODS and v.class_of(operation.owner) in _CONTAINERS
    is_extreme = (function is min or function is max) and len(node.args) == 1
    is_numpy = _module(function).startswith("numpy") or _module(v.class_of(operation.owner)).startswith("numpy.random")
    if _among(function, _READING) or is_query or is_extreme or (is_numpy and operation.name != "shuffle"):
        return Use.READ
    return Use.KEPT


def _among(function: Any, functions: set[Any]) -> bool:
    return isinstance(function, Hashable) and function in functions


def _is_outside(value: Value) -> bool:
    is_container = isinstance(value, (v.Opaque, v.Foreign)) and not _is_self_contained(v.class_of(value))
    return (is_container and not getattr(value, "is_own", False)) or bool(
        isinstance(value, (list, dict)) and getattr(value, "source", None)
    )


def _may_lead_to_arrays(value: Value) -> bool:
    if isinstance(value, v.Method):
        return _may_lead_to_arrays(value.owner)
    if not isinstance(value, (v.Opaque, v.Foreign)):
        return _is_outside(value)
    return v.class_of(value) not in (str, FunctionType, random.Random, np.random.Generator, np.random.RandomState)


def _is_self_contained(kind: type | None) -> bool:
    return (
        kind is not None
        and is_library(kind)
        and (issubclass(kind, _INERT) or _module(kind).startswith(("scipy.sparse._", "mpi4py.")))
    )


def _is_inert(value: Value, use: Use) -> bool:
    """Whether a library can do nothing with the value that the trace would have to know of."""
    if isinstance(value, v.Method):
        function = value.function
        return (isinstance(function, Replacement) or _is_inert(function, use)) and _is_inert(value.owner, use)
    if isinstance(value, v.Foreign) and (inspect.isroutine(value.value) or isinstance(value.value, (type, ModuleType))):
        # A built-in method, such as `items.append`, reaches its object. Only some are specialized on that one's type.
        owner = getattr(value.value, "__self__", None)
        is_apart = owner is None or (inspect.isbuiltin(value.value) and _is_self_contained(type(owner)))
        return is_library(value.value) and is_apart
    if not isinstance(value, (v.Foreign, v.Opaque)):
        return not hasattr(value, "frame") and not isinstance(value, (v.Items, v.Partial))
    if _is_self_contained(kind := v.class_of(value)):
        return True
    if kind is None or not is_library(kind) or issubclass(kind, (FunctionType, MethodType, GeneratorType)):
        return False
    return getattr(value, "is_own", False) or (use is not Use.KEPT and issubclass(kind, (*_CONTAINERS, tuple)))


def arguments_of(operation: Operation) -> tuple[Sequence[Value], dict[str, Value]] | None:
    """The arguments of a call, if the tracer has each of them."""
    node, operands = operation.node, operation.operands
    assert isinstance(node, ast.Call)
    if not all(part in operands for part in node.args) or not all(k.arg and k.value in operands for k in node.keywords):
        return None
    return [operands[part] for part in node.args], {k.arg: operands[k.value] for k in node.keywords if k.arg}
