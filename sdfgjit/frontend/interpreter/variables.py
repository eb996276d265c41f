"""Reading and binding names: locals, cells and globals."""

import ast
from functools import partial
from typing import Any

from sdfgjit.frontend.callbacks import lifetimes
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.types import NOTHING, kind_of_traced, only, type_of
from sdfgjit.frontend.core.values import UNBOUND, Value
from sdfgjit.frontend.interpreter import finalizers, stop_flags
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.source import names_declared_outer
from sdfgjit.ir.expr import negation

_FETCH = Effects(Use.READ)


class NameResolver:
    """Reads and binds the names of one frame."""

    def __init__(self, python: PythonRunner) -> None:
        self._b, self._inputs, self._frame, self._python = python.inputs.b, python.inputs, python.frame, python

    def make_cells(self) -> None:
        """Put the captured variables in Python's cells, if nested functions assign them or are handed to Python."""
        frame, liveness = self._frame, self._frame.liveness
        frame.owns_arguments = frame.is_outermost and not self._python.emitter.is_entry
        lifetimes.owned_by_name(self._b, frame)
        if liveness.rebound & liveness.local or self._b.has_hint(Treatment.CELLS, frame.site(frame.definition)):
            frame.cells.clear()  # Those of an earlier trace of this frame do not exist in this one.
            for name in sorted(liveness.captured & liveness.local):
                frame.cells[name] = self._python.new_cell(frame.variables.get(name, UNBOUND))

    def lookup(self, node: ast.Name) -> Value:
        """The value of a name. One that Python may change in mid-call is read by a callback."""
        name, function = node.id, self._frame.function
        if home := self._frame.home(name):
            if lifetimes.is_temporary(name) and any(each.owns_arguments for each in home.callers):
                lifetimes.log_finalizable(self._b, home.variables.get(name))
            if name not in home.liveness.rebound:
                return self._bound(name, home)
            last = home.variables.get(name)
            return self._python.run(node, "", _FETCH, only(kind_of_traced(last)) if v.is_number(last) else None)
        cells = function.value.__code__.co_freevars
        get = partial(_cell_contents, cells.index(name)) if name in cells else None
        if self._b.has_hint(Treatment.VOLATILE, name):
            now = get(function.value) if get else self._frame.globals.get(name, MISSING)
            return self._python.run(node, None, _FETCH, None if now is MISSING else type_of(now))
        if get:
            found = self._inputs.member(function, f":{name}", get, name=name)
        else:
            found = self._inputs.global_name(function.value, name)
        if found is MISSING:
            self._b.fail(NameError, f"name {name!r} is not defined")
        seems_constant = v.is_number(found) and name not in names_declared_outer(function.value)
        stop_flags.note_read(self._b, found, seems_constant)
        return found

    def bind(self, name: str, value: Value, like: ast.AST) -> None:
        """Assign a name. A store to a cell or a global is a callback at the place of `like`."""
        frame = self._frame
        home = frame.home(name) if name in frame.liveness.outer else frame
        if home is frame:
            if name in frame.holders:
                finalizers.note_unbinding(self._b, frame, frame.variables.get(name))
            if lifetimes.owned_in(self._b, frame, value) and not lifetimes.is_temporary(name):
                frame.holders.add(name)
            if name in frame.untyped_holders and any(each.python_class for each in lifetimes.objects_in(value)):
                self._b.require_hint(Treatment.TYPED_HOLDER, (frame.key, name))
            frame.variables[name] = value
        if home:
            if name in home.cells:
                self._python.set_cell(like, home.cells[name], value)
            return
        self._b.require_hint(Treatment.VOLATILE, name)
        if frame.encloses(name):
            self._python.set_cell(like, self._inputs.cell(frame.function, name), value)
        else:
            self._inputs.note_global_store(frame.globals)
            lifetimes.log_displaced(self._b, lifetimes.reaches_finalizer(frame.globals.get(name)))
            store = v.Construction(partial(_set_global, frame.globals, name), (value,))
            self._python.certain(like, store, NOTHING, Effects(Use.KEPT, is_visible=True))

    def delete(self, node: ast.Name) -> None:
        """Unbind a name, which has to have a value."""
        self.lookup(trees.changed(node, ctx=ast.Load()))
        self.bind(node.id, UNBOUND, node)

    def _bound(self, name: str, frame: Frame) -> Value:
        """The value of a frame's variable. The program raises on the paths where it has none."""
        value = usable(frame.variables.get(name, UNBOUND), f"`{name}`")
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        error = UnboundLocalError if frame is self._frame else NameError
        if value is UNBOUND:
            self._b.fail(error, message)
        if any(each is UNBOUND for each in v.possibilities(value)):
            self._b.check(negation(v.condition_for(value, UNBOUND)), error, message)
            return v.without(value, UNBOUND)
        return value


def _cell_contents(position: int, function: Any) -> Any:
    """The value in one of the function's closure cells, or `MISSING`."""
    try:
        return function.__closure__[position].cell_contents
    except ValueError:
        return MISSING


def _set_global(scope: dict[str, Any], name: str, value: Any) -> None:
    """At run time: assign a global, or delete it for `UNBOUND`."""
    scope[name] = value
    if value is UNBOUND:
        del scope[name]
