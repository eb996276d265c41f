"""Reading and binding names: locals, cells and globals."""

import ast

from sdfgjit.frontend.callbacks import lifetimes
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.callbacks.write_back import is_data
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.types import kind_of_traced, only
from sdfgjit.frontend.core.values import UNBOUND, Value
from sdfgjit.frontend.instances.instance import Cell
from sdfgjit.frontend.interpreter import finalizers
from sdfgjit.frontend.interpreter.outer_names import OuterName
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir.expr import negation

_FETCH = Effects(Use.READ)


class NameResolver:
    """Reads and binds the names of one frame."""

    def __init__(self, python: PythonRunner) -> None:
        self._b, self._inputs, self._frame, self._python = python.inputs.b, python.inputs, python.frame, python

    def make_cells(self) -> None:
        """Make the cells for the variables that nested functions assign, or if Python gets one, for all captured."""
        frame, liveness = self._frame, self._frame.liveness
        frame.owns_arguments = frame.is_outermost and not self._python.emitter.is_entry
        lifetimes.owned_by_name(self._b, frame)
        frame.cells.clear()  # Those of an earlier trace of this frame do not exist in this one.
        site = frame.site(frame.definition)
        if self._b.has_hint(Treatment.CELLS, site):
            for name in sorted(liveness.captured & liveness.local):
                frame.cells[name] = self._python.new_cell(frame.variables.get(name, UNBOUND))
            return
        for name in sorted(liveness.rebound & liveness.local):
            frame.cells[name] = cell = Cell(self._inputs, site)  # type: ignore[assignment]
            if name in frame.variables:
                _fill(cell, frame.variables[name])

    def lookup(self, node: ast.Name) -> Value:
        """The value of a name. One that Python may change in mid-call is read by a callback."""
        name = node.id
        if home := self._frame.home(name):
            if lifetimes.is_temporary(name) and any(each.owns_arguments for each in home.callers):
                lifetimes.log_finalizable(self._b, home.variables.get(name))
            if name not in home.liveness.rebound:
                return self._bound(name, home)
            if isinstance(cell := home.cells.get(name), Cell):
                return cell.contents_value()
            last = home.variables.get(name)
            return self._python.run(node, "", _FETCH, only(kind_of_traced(last)) if v.is_number(last) else None)
        return OuterName(self._python, name).read(node)

    def bind(self, name: str, value: Value, like: ast.AST) -> None:
        """Assign a name. A callback for a store to a cell or a global stands at the place of `like`."""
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
            if isinstance(cell := home.cells.get(name), Cell):
                _fill(cell, value)
            elif name in home.cells:
                self._python.set_cell(like, home.cells[name], value)
            return
        OuterName(self._python, name).assign(value, like)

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


def _fill(cell: Cell, value: Value) -> None:
    """Assign the variable in a cell. Only a real one lets go of an object at the right time, or can be emptied."""
    if not is_data(value):
        cell.make_real()
    cell.store("cell_contents", value)
