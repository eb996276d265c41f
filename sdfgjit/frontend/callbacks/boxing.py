"""Boxing: writes the Python function that turns compiled code's numbers, arrays and objects into real values."""

import ast
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.escapes import Escapes
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.callbacks.lifetimes import Held, held_objects, is_given, owned_by_name
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import stored
from sdfgjit.frontend.core.frames import Closure, Frame
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.registry import Entry, Use
from sdfgjit.frontend.core.retracing import Retrace, Treatment, avoidable
from sdfgjit.frontend.core.values import ArrayValue, Traced, Value
from sdfgjit.frontend.core.view_identities import require_own_number
from sdfgjit.frontend.python.iteration import items_of, rest_of
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import annotations_maker, traceable_code
from sdfgjit.ir.expr import INT64, Constant, Expr, constant
from sdfgjit.ir.index import ZERO
from sdfgjit.ir.memlet import Memlet

# From Python 3.14 on, annotations are evaluated only when they are asked for.
_ANNOTATIONS = "__annotate__" if sys.version_info >= (3, 14) else "__annotations__"


class Boxer:
    """One boxing function under construction. `box` gives the expression for a traced value.

    `use` says what becomes of the values. `temporaries` are the ids of those that have no name, so that a copy will do.
    `after_arbitrary` code, an array may have another header than compiled code knows of.
    """

    def __init__(
        self, inputs: Inputs, use: Use, temporaries: Collection[int] = (), after_arbitrary: bool = False
    ) -> None:
        self._inputs, self._b, self._use = inputs, inputs.b, use
        self._temporaries, self._after_arbitrary = temporaries, after_arbitrary
        # What the program has to pass to the function.
        self.operands: list[Expr | Memlet] = []
        self._parameters: dict[Expr | Memlet, int] = {}
        self._constants: dict[str, Any] = {}
        self._statements: list[ast.stmt] = []
        # By its id, each value that has an identity, and the variable that holds its object.
        self._made: dict[int, tuple[Value, str]] = {}
        # The variable that holds the new cell for each captured variable of a frame.
        self.cells: dict[tuple[Frame, str], str] = {}
        self._unfilled: list[tuple[ast.expr, Value]] = []

    def function(self, frame: Frame, body: Sequence[ast.stmt], like: ast.AST) -> FunctionType:
        """The finished function of `operands`. To a traceback, it is the user's own, at the place of `like`."""
        return self._maker(frame, body, like)()

    def rare_function(self, frame: Frame, body: Sequence[ast.stmt], like: ast.AST) -> Callable[..., Any]:
        """Like `function`, for one that is seldom called, and so is compiled only then."""
        made = cache(self._maker(frame, body, like))
        return lambda *operands: made()(*operands)

    def _maker(self, frame: Frame, body: Sequence[ast.stmt], like: ast.AST) -> Callable[[], FunctionType]:
        """Finish `operands`, and return what compiles the function. That holds none of the tracer's state."""
        while self._unfilled:
            cell, value = self._unfilled.pop()
            self._statements.append(ast.Expr(self.call(fill_cell, cell, self.box(value))))

        for held in held_objects(self._b, frame):  # As operands, they live at least until the function has run.
            if isinstance(held, v.Opaque) and not is_given(self._b, held):
                self._operand(Memlet.element(held.container))
        parameters = [f".operand{position}" for position in range(len(self.operands))]
        statements, place = [*self._statements, *body], ast.copy_location(ast.Pass(), like)
        cells = {name: CellType(value) for name, value in self._constants.items()}
        name, file, scope = frame.name, frame.file, frame.globals

        def make() -> FunctionType:
            definition = trees.function_definition(name, parameters, statements, place)
            return trees.instantiated(trees.compiled(definition, file, cells), scope, cells)

        return make

    def constant(self, value: Any) -> ast.expr:
        """An expression for any object that exists now."""
        name = f".constant{len(self._constants)}"
        self._constants[name] = value
        return trees.load(name)

    def call(self, function: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        """An expression that calls a function which exists now."""
        return trees.call(self.constant(function), *arguments)

    def box(self, value: Value, is_nested: bool = False) -> ast.expr:
        """The expression for a value. It `is_nested` if a container holds it."""
        value = v.plain(usable(value, "a variable that"))
        if isinstance(value, NativeValue) and value.is_mutable:
            return self._mutable(value, is_nested)
        if isinstance(value, Traced):
            value = value.construction() or value
        match value:
            case v.Number():
                number = self._operand(value.expr)
                return number if value.kind in v.PYTHON_DTYPES else self.call(value.kind, number)
            case ArrayValue():
                return self._once(value, partial(self._array, value))
            case v.Opaque():
                return self._operand(Memlet.element(value.container))
            case v.Foreign():
                return self.box(self._inputs.captured(value.path, value.source))
            case v.Choice():
                *options, (_, last) = value.alternatives
                result = self.box(last, is_nested)
                for condition, member in reversed(options):
                    result = ast.IfExp(self._operand(condition), self.box(member, is_nested), result)
                return result
            case v.TracedList() | v.TracedDict():
                return self._container(value, is_nested)
            case tuple():
                made = trees.tuple_of(*(self.box(member, is_nested) for member in value))
                if type(value) is tuple:
                    return made
                return self.call(tuple.__new__, self.box(self._inputs.class_of(value)), made)
            case slice():
                return self.call(slice, *map(self.box, v.members(value)))
            case v.Construction():
                return self.call(value.function, *(self.box(each, is_nested) for each in value.arguments))
            case v.Partial():
                return self._function(value, partial(self._partial, value), is_nested)
            case v.Outputs():
                return trees.tuple_of(*map(self._output, value.members))
            case v.Items():
                return self._once(value, partial(self._iterator, value))

            case v.Method(function=Entry(name=name)):
                return self.call(attrgetter(name.rpartition(".")[2]), self.box(value.owner, is_nested))
            case v.Method():
                return self.call(MethodType, self.box(value.function), self.box(value.owner, is_nested))
            case Closure():
                return self._function(value, partial(self._closure, value), is_nested)
        if not v.is_known(value):
            raise v.unsupported(f"handing {v.describe(value)} over to Python")
        return self.constant(value)

    def position(self, operand: Expr | Memlet) -> int:
        """The place of a number, an array or an object among the `operands`, to which it is added if it is new."""
        if operand not in self._parameters:
            self._parameters[operand] = len(self.operands)
            self.operands.append(operand)
        return self._parameters[operand]

    def placeholder(self) -> tuple[int, ast.expr]:
        """The place and the parameter of a new operand, which is 0 unless the target passes something else."""
        self.operands.append(constant(0, INT64))
        return len(self.operands) - 1, trees.load(f".operand{len(self.operands) - 1}")

    def held(self, frame: Frame) -> dict[str, Value]:
        """A `Held` for each of the frame's variables that keeps objects alive."""
        return {name: v.Construction(Held, tuple(objects)) for name, objects in owned_by_name(self._b, frame).items()}

    def is_crowded(self) -> ast.expr:
        """The expression for whether the program is left only because it has too many arrays to watch."""
        return self._tracked(Escapes.is_crowded) if self._after_arbitrary else ast.Constant(False)

    def cell(self, frame: Frame, name: str) -> ast.expr:
        """The cell in which a function defined in the frame finds a variable."""
        home = frame.home(name)
        if home is None:
            return self.box(self._inputs.cell(frame.function, name))
        if name in home.cells:
            return self.box(home.cells[name])
        value = home.variables.get(name, v.UNBOUND)
        if name not in home.liveness.local:
            raise UnsupportedError("a function that uses a comprehension's variable", "write a loop")
        if name not in home.liveness.captured:
            return self.call(fill_cell, self.call(CellType), self.box(value, True))
        if self._use is not Use.FINAL:
            raise Retrace((Treatment.CELLS, home.site(home.definition)))
        if (home, name) not in self.cells:
            # It is filled last, since a function may be in a cell of its own.
            self.cells[home, name] = self._variable(self.call(CellType))
            self._unfilled.append((trees.load(self.cells[home, name]), value))
        return trees.load(self.cells[home, name])

    def _operand(self, operand: Expr | Memlet) -> ast.expr:
        """The parameter by which the program passes a number, an array or an object."""
        return trees.load(f".operand{self.position(operand)}")

    def _output(self, value: Value) -> ast.expr:
        """The expression for a member of `Outputs`, which gets an operand of its own."""
        self._parameters.clear()
        if isinstance(value, ArrayValue):
            return self._window(value)
        return self.call(v.kind_of(value), self._operand(v.expr_of(value)))

    def _variable(self, value: ast.expr) -> str:
        """The name of a new variable that is set to the expression."""
        name = f".made{len(self._statements)}"
        self._statements.append(trees.store(name, value))
        return name

    def _once(self, value: Traced, make: Callable[[], ast.expr]) -> ast.expr:
        """The expression for a value with an identity, which is made once however often it occurs."""
        if id(value) not in self._made:
            self._made[id(value)] = value, ""
            self._made[id(value)] = value, self._variable(make())
        name = self._made[id(value)][1]
        if not name:
            raise avoidable(v.unsupported("a container that holds itself"), value.retrace_hint)
        return trees.load(name)

    def _may_be_kept(self, value: Value, is_nested: bool) -> bool:
        """Whether Python may go on holding a value that compiled code still has a name for."""
        is_kept = self._use is Use.KEPT or (self._use is Use.READ and is_nested)
        return is_kept and id(value) not in self._temporaries

    def _window(self, array: ArrayValue) -> ast.expr:
        """The expression for an array with these elements: the object that owns them, if that has the same window."""
        if self._use is Use.FINAL and array.memlet is None:  # Only this exit stores it.
            array = replace(array)
        result = self._operand(stored(self._b, array, "result").stored[0])
        if self._use is not Use.FINAL:
            self._b.will_change(array)
            array.region = None
        if array.part or not array.writeable:
            return self.call(_restricted, result, ast.Constant(array.part), ast.Constant(array.writeable))
        return result

    def _array(self, array: ArrayValue) -> ast.expr:
        """The expression for an array, which is the same object whenever Python could tell."""
        use, identity, is_named = self._use, array.identity, id(array) not in self._temporaries
        result = self._window(array)
        if use is Use.CONSUMED:
            return result
        place = ast.Constant(str(array.memlet))
        if identity is None:
            if use is Use.KEPT and is_named and array.container not in self._b.aliases.given:
                return self._tracked(Escapes.watch, place, result)
            return self._tracked(Escapes.current, result) if self._after_arbitrary else result
        is_only_use = use is Use.FINAL and not self._inputs.tracks_escapes
        if (is_only_use and isinstance(identity.number, Constant)) or not identity.is_named:
            return self.call(_new_view, result)
        if is_only_use and not identity.may_be_whole:
            return result
        is_new = identity.region == self._b.region
        if identity.is_ambiguous and not is_new and not is_only_use:
            require_own_number(self._b)
        if use is not Use.FINAL:
            self._b.will_change(identity)
            identity.region, identity.is_ambiguous = None, bool(self._b.recursions)
        number = self.box(v.number(int, identity.number))
        return self._tracked(Escapes.view, place, number, result, ast.Constant(is_new))

    def _tracked(self, method: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        """An expression that calls a method of this call's `Escapes`."""
        return self.call(method, self.box(self._inputs.escapes()), *arguments)

    def _function(self, value: v.TracedFunction, make: Callable[[], ast.expr], is_nested: bool) -> ast.expr:
        """The expression for a traced function. One that Python may keep is made once, where it is defined."""
        if value.shared:
            return self.box(value.shared)
        if value.retrace_hint and (self._may_be_kept(value, is_nested) or self._use is Use.COMPARED):
            raise Retrace((Treatment.SHARED, value.retrace_hint[1]))
        return self._once(value, make)

    def _container(self, value: v.TracedList | v.TracedDict, is_nested: bool) -> ast.expr:
        """The expression for a traced list or dict: the real object if it came from outside, and else a copy."""
        # Each level of a recursion leaves by itself, and all must get one object for a container from around them.
        recursions = self._b.recursions if self._use is Use.FINAL and not value.source else ()
        around = [value.created_at <= mark for mark in recursions]
        if self._may_be_kept(value, is_nested) or (any(around) and not all(around)):
            error = UnsupportedError(f"handing {v.describe(value)} over to Python", "pass a copy of it")
            raise Retrace(value.retrace_hint) if value.retrace_hint else error
        if value.source:
            return self.box(self._inputs.captured(value.path, value.source))

        def make() -> ast.expr:
            if isinstance(value, dict):
                return self._dict(value)
            return ast.List([self.box(member, True) for member in value], ast.Load())

        if any(around):
            return self._once(value, lambda: self._tracked(Escapes.first, ast.Constant(value.created_at), make()))
        return self._once(value, make)

    def _mutable(self, value: NativeValue, is_nested: bool) -> ast.expr:
        """The expression for a copy of a mutable native value, if a copy will do."""
        made = value.construction()
        is_shared = self._use is Use.FINAL and any(value.created_at <= mark for mark in self._b.recursions)
        is_costly = self._use is not Use.FINAL and (bool(self._b.recursions) or value.is_costly_to_copy(self._b))
        if made is None or is_shared or is_costly or self._may_be_kept(value, is_nested):
            error = UnsupportedError(f"handing {v.describe(value)} over to Python", "pass a copy of it")
            raise Retrace(value.retrace_hint) if value.retrace_hint else error
        return self._once(value, partial(self.box, made, True))

    def _dict(self, members: dict[Any, Value]) -> ast.expr:
        return ast.Dict(list(map(self.constant, members)), [self.box(each, True) for each in members.values()])

    def _iterator(self, items: v.Items) -> ast.expr:
        if self._use is not Use.FINAL:
            items_of(self._b, items)
        return self.call(iter, self.box(rest_of(items, ZERO)))

    def _partial(self, value: v.Partial) -> ast.expr:
        made = self.call(partial, *(self.box(each, True) for each in (value.function, *value.arguments)))
        named = [ast.keyword(name, self.box(each, True)) for name, each in value.keywords.items()]
        return trees.changed(made, keywords=named)

    def _closure(self, closure: Closure) -> ast.expr:
        """The expression that makes a real function of one that is defined inside the traced code."""
        frame, definition = closure.frame, closure.definition
        enclosing = filter(frame.encloses, trees.mentioned(definition))
        code = traceable_code(definition, frame.file, enclosing, frame.qualname_of(definition))
        cells = trees.tuple_of(*(self.cell(frame, name) for name in code.co_freevars))
        defaults = self._dict(closure.defaults)
        made = self.call(partial(_made_function, code, frame.globals), cells, defaults)
        if maker := annotations_maker(definition):
            return self.call(_annotated_like, made, trees.call(self._closure(Closure(maker, frame))))
        return made


def fill_cell(cell: CellType, value: Any) -> CellType:
    """Set a cell, or empty it for `UNBOUND`. Returns the cell."""
    cell.cell_contents = value
    if value is v.UNBOUND:
        del cell.cell_contents
    return cell


def _new_view(array: Any) -> Any:
    return array.view() if type(array) is np.ndarray else array


def _restricted(array: Any, part: str | None, is_writeable: bool) -> Any:
    """The real or imaginary part of the array, or a read-only view of it, as the trace has it."""
    if array is None:  # It is there only on another path.
        return None
    array = getattr(array, part) if part else array
    if type(array) is np.ndarray and array.flags.writeable and not is_writeable:
        array = np.ndarray.view(array)
        array.flags.writeable = False
    return array


def _made_function(code: CodeType, scope: dict[str, Any], cells: tuple[CellType, ...], defaults: dict[str, Any]) -> Any:
    positional = tuple(defaults.pop(name) for name in code.co_varnames[: code.co_argcount] if name in defaults)
    function = FunctionType(code, scope, None, positional or None, cells)
    function.__kwdefaults__ = defaults or None
    return function


def _annotated_like(function: FunctionType, model: FunctionType) -> FunctionType:
    setattr(function, _ANNOTATIONS, getattr(model, _ANNOTATIONS))
    return function
