"""Turns a plan into the shortcut of a callback, and writes the callback's function so that it can finish one."""

import ast
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.boundary.watched_state import Watchlist
from sdfgjit.frontend.callbacks.boxing import Boxer
from sdfgjit.frontend.callbacks.inplace.forms import Forms, NoForm
from sdfgjit.frontend.callbacks.inplace.plans import Plan, is_sized
from sdfgjit.frontend.callbacks.inplace.sites import WATCH_ARRAYS, Program, Site, Stores, Watched
from sdfgjit.frontend.callbacks.result_checks import ResultCheck
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.types import NOTHING, TupleKind
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.trees import Code
from sdfgjit.ir.objects.shortcuts import Form, Shape, Shortcut, Step

_ON_ATTRIBUTES = Step.GET_ATTRIBUTE, Step.SET_ATTRIBUTE
_API: dict[Any, str] = {operator.getitem: "PyObject_GetItem", operator.add: "PyNumber_Add", iter: "PyObject_GetIter"}
_ON_POSITIONS = Step.GET_ITEM, Step.SET_ITEM


class Made(NamedTuple):
    """A shortcut, with the first statements of its callback's function and what then gives the result."""

    shortcut: Shortcut
    site: Site
    opening: Sequence[ast.stmt]
    code: Code


class ShortcutMaker:
    """Makes the shortcut of one callback. For one that `is_arbitrary`, it must change nothing that is watched."""

    def __init__(self, inputs: Inputs, boxer: Boxer, plan: Plan, program: Program, is_arbitrary: bool) -> None:
        self._inputs, self._boxer, self._plan = inputs, boxer, plan
        self._program, self._is_arbitrary = program, is_arbitrary

    def make(self, code: Code, check: ResultCheck, is_checked: bool) -> Made | None:
        """The shortcut for a callback with this code, or None if some value is beyond it."""
        plan, boxer = self._plan, self._boxer
        attribute = str(plan.operands[1]) if plan.step in _ON_ATTRIBUTES else ""
        site = Site(self._program, check if is_checked else None, attribute, plan.changes)
        forms = Forms(self._inputs, boxer, site)
        try:
            result, operands = self._result(forms, check, is_checked), self._operands(forms)
        except NoForm:
            return None
        if site.passes_arrays and self._inputs.b.has_hint(*WATCH_ARRAYS):
            return None
        self._program.passes_arrays |= site.passes_arrays
        measured = tuple(k for k, each in enumerate(plan.operands) if plan.is_long and is_sized(each))
        if isinstance(owner := plan.operands[0] if plan.is_watched_store else None, v.Foreign):
            site.is_watched_store = True
            if (owner.source, attribute) not in self._program.stores:
                self._program.stores.append((owner.source, attribute))
        witness = self._witness() if self._is_arbitrary else ()
        place, outcome = boxer.placeholder()
        shortcut = Shortcut(
            plan.step,
            site.word_for(plan.function),
            operands,
            place,
            result,
            is_checked,
            self._watched(forms, attribute),
            tuple(map(forms.operand, witness)),
            measured,
            plan.nesting,
            _API.get(plan.function, "") if len(operands) == 1 + (plan.function is not iter) else "",
        )
        calls = [boxer.call(site.prepare, *map(boxer.box, plan.operands[: bool(attribute)]))]
        if witness:
            calls.append(boxer.call(Stores.accept, boxer.box(witness[2]), boxer.box(witness[1])))
        return Made(shortcut, site, [*map(ast.Expr, calls), *self._raising(outcome)], self._unless_done(code, outcome))

    def _witness(self) -> tuple[v.Opaque, ...]:
        """What a check of outside state needs."""
        return self._inputs.escapes(), self._inputs.watched_state(), self._inputs.captured("#stores", self._program)

    def _operands(self, forms: Forms) -> tuple[Form, ...]:
        is_positional = self._plan.step in _ON_POSITIONS
        operands = enumerate(self._plan.operands)
        return tuple(forms.index(each) if is_positional and k == 1 else forms.operand(each) for k, each in operands)

    def _result(self, forms: Forms, check: ResultCheck, is_checked: bool) -> Form | None:
        """The form of the result, or None if it is ignored."""
        plan, expected = self._plan, check.expected
        if expected is None:
            raise NoForm
        if expected is NOTHING and not check.is_guessed:
            return None
        if plan.step is Step.UNPACK and not (len(expected.kinds) == 1 and isinstance(expected.kinds[0], TupleKind)):
            raise NoForm
        form = forms.result(expected, count(2 if is_checked else 0), plan.step in (Step.CALL, Step.POP))
        is_number = plan.step in (Step.IS, Step.IS_NOT, Step.SIZE, Step.TRUTH) or plan.is_negated
        if is_number and (check.is_guessed or form.shape not in (Shape.BOOL, Shape.INTEGER)):
            raise NoForm
        return replace(form, words=form.words[::-1]) if plan.is_negated else form

    def _watched(self, forms: Forms, attribute: str) -> Form | None:
        """The objects that the first operand must not be, if it is changed and the trace may have read from it."""
        if not (self._plan.changes and self._is_arbitrary):
            return None
        classes = [v.class_of(each) for each in v.possibilities(self._plan.operands[0])]
        kind: Any = attribute or next(
            (x for x in (list, dict) for each in classes if each and issubclass(each, x)), None
        )
        if len(set(classes) - {type(None)}) > 1 and not attribute:
            kind = object
        if kind is None:
            return None
        inputs = self._inputs
        watchlist = inputs.sources[inputs.watched_state().container]
        assert isinstance(watchlist, Watchlist)
        label = f".{kind}" if attribute else kind.__name__
        return forms.operand(inputs.captured(f"#watched {label}", Watched(watchlist, kind)))

    def _raising(self, outcome: ast.expr) -> list[ast.stmt]:
        """The statements that raise the exception of a shortcut. The frame must not keep it, which would be a cycle."""
        has_raised = self._boxer.call(isinstance, outcome, self._boxer.constant(tuple))
        assert isinstance(outcome, ast.Name)
        forget = trees.store(outcome.id, ast.Constant(None))
        return [ast.If(has_raised, [ast.Try([ast.Raise(trees.item(outcome, 0))], [], [], [forget])], [])]

    def _unless_done(self, code: Code, outcome: ast.expr) -> Code:
        """The code, or the result of a shortcut that has done it. Nothing else of ours goes on referring to that."""
        result = self._boxer.call(list.pop, outcome)
        if isinstance(code, ast.stmt):
            return ast.If(outcome, [ast.Expr(result)], [code])
        return ast.IfExp(outcome, ast.UnaryOp(ast.Not(), result) if self._plan.is_negated else result, code)
