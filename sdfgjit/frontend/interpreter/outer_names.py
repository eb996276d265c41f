"""Globals, and the variables in the closure cells of an outside function.

One that the program assigns is a variable of the trace, like an attribute. That needs it to hold plain data, and to be
reached in only one way. Any other is read and assigned by callbacks, by the hint `VOLATILE`.
"""

import ast
from functools import lru_cache, partial
from operator import setitem
from typing import Any

from sdfgjit.frontend.boundary.watched_state import CellContents
from sdfgjit.frontend.callbacks import lifetimes, write_back
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.callbacks.write_back import Storage
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Treatment, falling_back_to
from sdfgjit.frontend.core.types import NOTHING, type_of
from sdfgjit.frontend.core.values import UNBOUND, Value
from sdfgjit.frontend.interpreter import stop_flags
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.python.members import note_outer_name
from sdfgjit.frontend.syntax.liveness import assigned
from sdfgjit.frontend.syntax.source import names_declared_outer

_FETCH = Effects(Use.READ)


class OuterName:
    """One such name, as a frame sees it."""

    def __init__(self, python: PythonRunner, name: str) -> None:
        self._b, self._inputs, self._frame, self._python = python.inputs.b, python.inputs, python.frame, python
        self._name, self._function = name, python.frame.function
        cells = self._function.value.__code__.co_freevars
        self._cell = CellContents(cells.index(name)) if name in cells else None
        self._home = self._function.path if self._cell else id(self._frame.globals)
        self._variable = f"outer:{name}"

    def read(self, node: ast.Name) -> Value:
        """Its value. If Python may change it in mid-call, a callback reads it."""
        b, name, objects = self._b, self._name, self._b.objects
        if b.has_hint(Treatment.VOLATILE, name):
            now = self._now()
            return self._python.run(node, None, _FETCH, None if now is MISSING else type_of(now))
        note_outer_name(b, name, self._home)
        if self._variable in objects.initial_attributes:
            with falling_back_to((Treatment.VOLATILE, name)):
                found = usable(objects.attributes.get(self._variable, objects.initial_attributes[self._variable]), name)
        else:
            if name in objects.assigned_names:
                b.require_hint(Treatment.ENTRY_VALUE, name)
            found = self._at_entry()
        if found is MISSING:
            b.fail(NameError, f"name {name!r} is not defined")
        stop_flags.note_read(b, found, v.is_number(found) and name not in names_declared_outer(self._function.value))
        return found

    def assign(self, value: Value, like: ast.AST) -> None:
        """Give it a value, or with `UNBOUND` delete it. A callback for that stands at the place of `like`."""
        b, name, objects = self._b, self._name, self._b.objects
        if not self._cell:
            self._inputs.note_global_store(self._frame.globals)
        if b.has_hint(Treatment.VOLATILE, name):
            return self._assign_by_callback(value, like)
        if not write_back.is_data(value):
            b.require_hint(Treatment.VOLATILE, name)
        is_read = b.has_hint(Treatment.ENTRY_VALUE, name) or name in objects.outer_names
        objects.assigned_names.add(name)
        if not is_read:  # Its first value needs no guard.
            return self._assign_by_callback(value, like)
        note_outer_name(b, name, self._home)
        if self._now() is MISSING or not write_back.is_data(first := self._at_entry()):
            b.require_hint(Treatment.VOLATILE, name)
        objects.initial_attributes.setdefault(self._variable, first)
        objects.attributes[self._variable] = value
        self._inputs.note_store(self._function)
        write_back.store(self._python, like, self._variable, self._storage(), value)

    def _now(self) -> Any:
        """The real value, or `MISSING`."""
        return self._cell(self._function.value) if self._cell else self._frame.globals.get(self._name, MISSING)

    def _at_entry(self) -> Value:
        """The traced value that it has when the call begins. A number is a constant, unless the function assigns it."""
        name = self._name
        is_exact = name not in self._frame.liveness.outer or name not in _assigned_in(self._frame.definition)
        if self._cell:
            return self._inputs.member(self._function, f":{name}", self._cell, is_exact, name)
        return self._inputs.global_name(self._function.value, name, is_exact)

    def _storage(self) -> Storage:
        if self._cell:
            return Storage(setattr, self._inputs.cell(self._function, self._name), "cell_contents")
        return Storage(setitem, v.Construction(partial(_itself, self._frame.globals), ()), self._name)

    def _assign_by_callback(self, value: Value, like: ast.AST) -> None:
        """Emit a store that the trace does not follow."""
        if self._cell:
            return self._python.set_cell(like, self._inputs.cell(self._function, self._name), value)
        lifetimes.log_displaced(self._b, lifetimes.reaches_finalizer(self._now()))
        store = v.Construction(partial(_set_global, self._frame.globals, self._name), (value,))
        self._python.certain(like, store, NOTHING, write_back.STORE)


@lru_cache(maxsize=512)
def _assigned_in(definition: Any) -> frozenset[str]:
    return assigned(*definition.body)


def _itself(value: Any) -> Any:
    return value


def _set_global(scope: dict[str, Any], name: str, value: Any) -> None:
    """At run time: assign a global, or delete it for `UNBOUND`."""
    scope[name] = value
    if value is UNBOUND:
        del scope[name]
