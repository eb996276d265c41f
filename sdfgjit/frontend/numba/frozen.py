"""The globals and closure cells of a function, frozen as Numba freezes them when it compiles."""

import dis
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.syntax.source import nested_code

Scope = dict[str, Any]

# Numba copies a contiguous array up to this size into its code, and points to any other.
_MOST_BYTES_COPIED = 10**6


class _FrozenModule(ModuleType):
    """A copy of a module. `used` names the attributes that the function may read."""

    __slots__ = ("used",)
    used: list[str]


def freeze(function: FunctionType) -> Scope:
    """What the function reads from outside, as it is now."""
    codes = [function.__code__, *nested_code(function.__code__)]
    attributes = {name for code in codes for name in code.co_names}
    loaded = {each.argval for code in codes for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    scope = {name: function.__globals__[name] for name in sorted(loaded) if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            scope[name] = cell.cell_contents
    return {name: _frozen(value, attributes, ()) for name, value in scope.items()}


def _frozen(value: Any, attributes: set[str], around: tuple[ModuleType, ...]) -> Any:
    """A value as Numba's code would see it from now on. `around` has the modules that are being frozen."""
    if type(value) is np.ndarray:
        array = value.copy("K") if value.flags.forc and value.nbytes <= _MOST_BYTES_COPIED else value.view()
        array.flags.writeable = False
        return array
    if isinstance(value, tuple) and _holds_array(value):
        return tuple.__new__(type(value), [_frozen(member, attributes, around) for member in value])
    if isinstance(value, ModuleType) and not is_library(value) and value not in around:
        used = sorted(attributes & vars(value).keys())
        return _copy(value, {name: _frozen(vars(value)[name], attributes, (*around, value)) for name in used})
    return value


def _copy(module: ModuleType, used: Scope) -> _FrozenModule:
    """A copy of a module, with these attributes in place of its own."""
    copy = _FrozenModule(module.__name__)
    vars(copy).update(vars(module) | used)
    copy.used = list(used)
    return copy


def _holds_array(value: Any) -> bool:
    return any(map(_holds_array, value)) if isinstance(value, tuple) else isinstance(value, np.ndarray)


def substituted(scope: Scope, substitute: Callable[[Any], Any]) -> Scope:
    """The scope with a substitute for each value, those in modules included."""

    def replaced(value: Any) -> Any:
        is_module = type(value) is _FrozenModule
        return _copy(value, substituted(used_members(value), substitute)) if is_module else substitute(value)

    return {name: replaced(value) for name, value in scope.items()}


def used_members(module: ModuleType) -> Scope:
    """The attributes that have been frozen with a module. A library's has none."""
    return {name: vars(module)[name] for name in module.used} if type(module) is _FrozenModule else {}


def data_of(scope: Scope) -> Scope:
    """The part of the scope that is or leads to data, as opposed to code."""

    def is_data(value: Any) -> bool:
        if type(value) is _FrozenModule:
            return bool(data_of(used_members(value)))
        return not callable(value) and not isinstance(value, ModuleType)

    return {name: value for name, value in scope.items() if is_data(value)}


def was_compiled_with(scope: Scope, compiled: Any) -> bool:
    """Whether one of Numba's compile results provably froze these very values. It keeps no record of elements."""
    from numba.core import ir

    blocks = getattr(compiled.type_annotation, "blocks", {})  # Code from Numba's disk cache has none.
    assigned = (statement.value for block in blocks.values() for statement in block.find_insts(ir.Assign))
    then = {each.name: each.value for each in assigned if isinstance(each, (ir.Global, ir.FreeVar))}
    code = {name for name in then.keys() & scope.keys() if callable(scope[name])}
    return all(name in then and then[name] is scope[name] for name in code | data_of(scope).keys())
