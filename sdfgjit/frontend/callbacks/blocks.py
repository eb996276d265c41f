"""Statements that are compiled as a function of their own, for a `try`, a `with` or a loop that Python runs.

The function takes the values of the variables, and returns their new ones. After an exception it returns nothing, so
each variable that a handler may read is also *saved* whenever it is assigned: a number in an array, and any other
value by a callback.
"""

import ast
import dis
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count, pairwise
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.boxing import fill_cell
from sdfgjit.frontend.callbacks.compound import possible_holders
from sdfgjit.frontend.callbacks.lifetimes import Held, owned_in
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_element
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.registry import Role, replaces
from sdfgjit.frontend.core.values import UNBOUND, ArrayValue, Value
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.liveness import Names, assigned, bound, own_nodes, run_later
from sdfgjit.ir.expr import INT64, constant
from sdfgjit.ir.index import as_index

# The types that are saved in arrays. Each goes by its position, and 0 stands for any other.
_REALS, _INTEGERS = (float, np.float64, np.float32), (int, bool, np.bool_, np.int64, np.int32)
_KINDS: tuple[Any, ...] = (None, *_REALS, *_INTEGERS)
# The ends of the names of the parameters for saving.
_SAVING = "save", "kinds", "reals", "integers", "objects"
# Their context managers are written in C, and let every exception pass.
_PLAIN_MODULES = "_io", "_thread"


class Block:
    """Some statements of a function. `names` are the variables that they mention, and `jumps` those that leave them."""

    def __init__(self, frame: Frame, body: Sequence[ast.stmt], needed: Names, if_swallowed: Names) -> None:
        """After an exception, the `needed` variables have to be right, and more if a context manager swallows it."""
        liveness, changed = frame.liveness, bound(*body)
        self._name, self._file, self._qualname, self._scope = frame.name, frame.file, frame.qualname, frame.globals
        self._body, self._outer = body, liveness.outer
        self.names = sorted(trees.mentioned(ast.Module(list(body), [])) | changed)
        # These stay in their cells, where other functions can see them.
        later = trees.mentioned(ast.Module(run_later(*body), []))  # type: ignore[arg-type]
        self._shared = (set(self.names) - liveness.local) | liveness.captured & (changed | liveness.rebound | later)
        self._changed, self._needed, self._if_swallowed = changed, needed, if_swallowed
        self._unsavable = _bound_otherwise(body)
        self.jumps: set[type] = set()
        for statement in body:
            trees.with_jumps(statement, lambda jump: self.jumps.add(type(jump)) or [])  # type: ignore[func-returns-value]
        self._live_in = liveness.before[body[0]]
        self._live_out = liveness.after[body[-1]]
        if self.jumps - {ast.Return}:
            self._live_out = self._live_out.union(
                *(liveness.before[x] for x in own_nodes(*body) if isinstance(x, ast.Break | ast.Continue))
            )
        self._holders = possible_holders(*body)
        self._codes: dict[tuple[Any, ...], CodeType] = {}

    def run(self, run: Callable[..., Any], variables: FunctionType, *managers: Any) -> tuple[str, Any]:
        """At run time: run the statements, and return the name of the jump that has ended them, with its value.

        `run` calls a function as compiled code. The closure of `variables` has the cells of `names`.
        """
        cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
        needed = self._needed | self._if_swallowed if any(map(_may_swallow, managers)) else self._needed
        shared = {
            name: cell for name, cell in cells.items() if name in self._shared or name in needed & self._unsavable
        }
        own = [name for name in cells if name not in shared]
        given = tuple(name for name in own if name in self._live_in and _is_filled(cells[name]))
        outputs = tuple(name for name in own if name in self._changed and name in self._live_out)
        held = tuple(name for name in own if name in self._holders and name not in outputs)
        saved = tuple(name for name in own if name in self._changed and name in needed)
        if (key := (tuple(shared), given, saved)) not in self._codes:
            definition = self._definition(own, shared, given, saved, outputs, held)
            self._codes[key] = traceable_code(definition, self._file, shared, self._qualname)
        call: tuple[Any, ...] = (trees.instantiated(self._codes[key], self._scope, shared), _variables)
        saving = _new_storage(len(saved)) if saved else ()
        if self._codes[key].co_freevars:  # It is a new function each time, so it is an argument of one that is not.
            call = trees.instantiated(_calling(self._codes[key]), self._scope, {}), *call
        try:
            jump, value = run(*call, *saving, *(cells[name].cell_contents for name in given))
        finally:
            _restore(saved, cells, *saving[1:]) if saved else None
        if jump == "Return":
            return jump, value
        for name, new in zip((*outputs, *held), value, strict=True):
            if name in outputs or new is not UNBOUND:
                fill_cell(cells[name], new)
        return jump, None

    def _definition(
        self,
        own: Sequence[str],
        shared: dict[str, CellType],
        given: Sequence[str],
        saved: Sequence[str],
        outputs: tuple[str, ...],
        held: tuple[str, ...],
    ) -> ast.FunctionDef:
        """The function, which returns the name of a jump, and then the value of a `return` or else the variables."""
        # The statements may be part of another block, and mention its names.
        stem = next(
            stem for stem in map("block{}".format, count()) if not any(x.startswith(f"{stem}.") for x in self.names)
        )
        variables, outcome, *saving = (f"{stem}.{name}" for name in ("variables", "jump", *_SAVING))

        def leaving(jump: ast.stmt) -> list[ast.stmt]:
            name = ast.Constant(type(jump).__name__)
            if isinstance(jump, ast.Return):
                return [ast.Return(trees.tuple_of(name, jump.value or ast.Constant(None)))]
            return [trees.store(outcome, name), ast.Break()]

        steps = _saving([trees.without_declarations(statement) for statement in self._body], saved, saving)
        steps = [
            *(new for old in steps for new in trees.with_jumps(old, leaving)),
            trees.store(outcome, ast.Constant("")),
        ]
        body: list[ast.stmt] = [ast.Global([name]) for name in sorted(self._outer.difference(shared))]
        body += [ast.Nonlocal([name]) for name in shared]
        body += [trees.declaration(name) for name in own if name not in given]
        body += [trees.once(steps)] if self.jumps - {ast.Return} else steps
        # The reads never happen, and only keep the outputs live.
        reads = ast.IfExp(ast.Constant(False), trees.tuple_of(*map(trees.load, outputs)), ast.Constant(None))
        values = trees.call(trees.load(variables), ast.Constant(" ".join(outputs)), ast.Constant(" ".join(held)), reads)
        body.append(trees.changed(ast.Return(trees.tuple_of(trees.load(outcome), values)), is_of_block=True))
        names = [variables, *(saving if saved else ()), *given]
        # What is added must not have the place of a statement of the user's, whose retrace hints would apply to it.
        line = self._body[0].lineno
        place = ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
        return trees.function_definition(self._name, names, body, place)


def as_traced(statement: ast.stmt, part: ast.expr) -> ast.expr:
    """A part of a statement. In one that a block has added, our functions are known, and so are lowered."""

    def known(node: ast.AST) -> ast.AST | None:
        function = {"variables": _variables, "save": _save}.get(getattr(node, "id", "").partition(".")[2])
        return function and trees.located(trees.given(function), node)

    return trees.rewritten(part, known) if hasattr(statement, "is_of_block") else part


def _is_filled(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


@lru_cache(maxsize=256)
def _calling(code: CodeType) -> CodeType:
    """Code that takes a function with this code and then its arguments, and calls it."""
    names = [f"argument{k}" for k in range(code.co_argcount + 1)]
    place = ast.Pass(lineno=code.co_firstlineno, col_offset=0, end_lineno=code.co_firstlineno, end_col_offset=0)
    body = [ast.Return(trees.call(*map(trees.load, names)))]
    return traceable_code(trees.function_definition(code.co_name, names, body, place), code.co_filename, ())


def _variables(outputs: str, held: str, _: None) -> tuple[Any, ...]:
    """The values of the caller's variables, whose names are joined by spaces. Those `held` only keep objects alive."""
    found = sys._getframe(1).f_locals
    return tuple(found.get(name, UNBOUND) for name in (*outputs.split(), *held.split()))


@replaces(_variables, role=Role.SPECIAL)
def _lower_variables(evaluator: Any, node: ast.Call, arguments: Sequence[Any]) -> Value:
    frame, (outputs, held, _) = evaluator.frame, arguments
    owned = [tuple(owned_in(evaluator.b, frame, frame.variables.get(name))) for name in held.split()]
    holders = (v.Construction(Held, objects) if objects else UNBOUND for objects in owned)
    return *(frame.variables.get(name, UNBOUND) for name in outputs.split()), *holders


# Saving


def _names_bound_at_once(statement: ast.AST) -> Names:
    """The variables that a statement binds as its last action, or for a loop, just before its body."""
    match statement:
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target) | ast.For(target=target):
            if all(isinstance(part, ast.Name) for part in getattr(target, "elts", [target])):
                return assigned(target)
    return frozenset()


def _bound_otherwise(body: Sequence[ast.stmt]) -> Names:
    """The variables that are bound where no statement could follow to save them."""
    found: Names = frozenset()
    for part in own_nodes(*body):
        if isinstance(part, ast.stmt):
            heading = trees.with_blocks(part, lambda _: [])
            if _names_bound_at_once(part):
                heading = getattr(part, "value", None) or part.iter  # type: ignore[attr-defined]
            found |= bound(heading)
    return found


def _saving(body: list[ast.stmt], saved: Sequence[str], parameters: Sequence[str]) -> list[ast.stmt]:
    """The statements, with others that save the variables after each assignment."""

    def save(name: str) -> ast.stmt:
        call = trees.call(*map(trees.load, parameters[:-1]), ast.Constant(saved.index(name)), trees.load(name))
        place = ast.Attribute(trees.load(parameters[-1]), f"value{saved.index(name)}", ast.Store())
        return trees.changed(ast.If(call, [ast.Pass()], [ast.Assign([place], trees.load(name))]), is_of_block=True)

    steps: list[ast.stmt] = []
    for statement in body:
        line = statement.lineno
        place = ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
        saves = [trees.located(save(name), place) for name in saved if name in _names_bound_at_once(statement)]
        statement = trees.with_blocks(statement, lambda block: _saving(block, saved, parameters))
        if isinstance(statement, ast.For):
            steps.append(trees.changed(statement, body=[*saves, *statement.body]))
        else:
            steps += [statement, *saves]
    return steps


def _new_storage(size: int) -> tuple[Any, ...]:
    """The values of the parameters for saving so many variables."""
    return _save, np.zeros(size, np.int64), np.zeros(size), np.zeros(size, np.int64), SimpleNamespace()


def _save(kinds: Any, reals: Any, integers: Any, position: int, value: Any) -> bool:
    """Save a number, and return whether it has. Only compiled code does, since Python gains nothing by it."""
    kinds[position] = 0
    return False


@replaces(_save)
def _lower_save(
    b: Builder, kinds: ArrayValue, reals: ArrayValue, integers: ArrayValue, position: int, value: Value
) -> bool:
    kind = v.kind_of(value) if v.is_number(value) and not is_wide(value) else None
    number, index = _KINDS.index(kind) if kind in _KINDS else 0, [as_index(position)]
    b.deferred.invalidate()
    if number:
        store_element(b, reals if kind in _REALS else integers, index, v.expr_of(value))
    store_element(b, kinds, index, constant(number, INT64))
    return bool(number)


def _restore(
    saved: Sequence[str], cells: dict[str, CellType], kinds: Any, reals: Any, integers: Any, objects: Any
) -> None:
    """Give the variables the values that were last saved."""
    for position, name in enumerate(saved):
        if kind := _KINDS[kinds[position]]:
            cells[name].cell_contents = kind((reals if kind in _REALS else integers)[position])
        elif hasattr(objects, f"value{position}"):
            cells[name].cell_contents = getattr(objects, f"value{position}")


def _may_swallow(manager: Any) -> bool:
    """Whether the manager's `__exit__` may return something true."""
    method = next((vars(base)["__exit__"] for base in type(manager).__mro__ if "__exit__" in vars(base)), None)
    if type(method) is FunctionType:
        return _may_return_true(method.__code__)
    return getattr(getattr(method, "__objclass__", None), "__module__", None) not in _PLAIN_MODULES


@lru_cache(maxsize=256)
def _may_return_true(code: CodeType) -> bool:
    """Whether the code may return anything but a false constant."""
    for before, step in pairwise(dis.get_instructions(code)):
        if step.opname == "RETURN_VALUE" and (step.is_jump_target or before.opname != "LOAD_CONST" or before.argval):
            return True
        if step.opname == "RETURN_GENERATOR" or (step.opname == "RETURN_CONST" and step.argval):
            return True
    return False
