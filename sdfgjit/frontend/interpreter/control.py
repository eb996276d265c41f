"""Traces control flow: blocks that are jumped out of, branches, and loops to a fixed point of their types."""

import ast
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NoReturn

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import RESULT, Closure, Frame, RestOfBlock
from sdfgjit.frontend.core.graph import Edge, Unreachable
from sdfgjit.frontend.core.joins import Join, Variables, join
from sdfgjit.frontend.core.retracing import Retrace, Treatment
from sdfgjit.frontend.core.values import UNBOUND, ArrayValue, Choice, Number, Value
from sdfgjit.frontend.interpreter.loop_guesses import (
    Loop,
    Memory,
    Pass,
    Passes,
    foreseen,
    foreseen_objects,
    is_first_pass_tentative,
    remembered,
)
from sdfgjit.frontend.interpreter.rewinding import Handles, Rewinder
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import Expr, at_most, negation
from sdfgjit.ir.index import ZERO, Index

_MOST_PASSES = 12
_LARGE_BODY = 150  # In nodes.
# Traces a piece of the user's code.
Step = Callable[[], None]


class Control:
    """Emits the control flow of one frame, and joins its variables where paths meet."""

    def __init__(self, b: Builder, frame: Frame, rewinder: Rewinder, passes: Passes) -> None:
        self.b, self.frame, self.rewinder, self._passes = b, frame, rewinder, passes

    def here(self, label: str | None = None) -> Edge:
        """An edge from the present point, with the variables as they are now."""
        return Edge(self.b.reserve(), self._variables(), label)

    def jump(self, label: str) -> NoReturn:
        """Leave the block with this label."""
        self.b.open_jumps += (self.here(label),)
        self.b.emit(nodes.Break(label))
        raise Unreachable

    def block(self, hint: str, live: Collection[str], body: Callable[[str], None]) -> None:
        """Trace code that may jump to its own end, whose label it is given. `live` are needed after it."""
        b = self.b
        label, mark, start = b.names.fresh(hint), b.names.mark(), b.checkpoint()
        falls_through = False
        with suppress(Unreachable):
            body(label)
            falls_through = True
        jumps = [edge for edge in b.open_jumps if edge.label == label]
        if not jumps and not falls_through:
            raise Unreachable
        b.open_jumps = tuple(edge for edge in b.open_jumps if edge.label != label)
        # If the only way out is a jump at the very end, that jump can go, and no block is needed.
        if not jumps or (len(jumps) == 1 and not falls_through and b.draft.drop_last_after(jumps[0].place)):
            return
        edges = [*jumps, self.here()] if falls_through else jumps
        b.emit(nodes.Block(label, ()), start.cut())
        b.forget_since(start)
        b.deferred.invalidate()
        self._join(edges, live, mark, {})

    def branch(self, condition: Expr, live: Collection[str], then: Step, otherwise: Step) -> None:
        """Trace the two arms of an `if`, or only the one that is known to run. `live` are needed after it."""
        b = self.b
        if (known := b.facts.decide_branch(condition)) is not None:
            return then() if known else otherwise()
        before, mark = self._variables(), b.names.mark()
        drafts: list[Draft] = []
        ends: dict[Expr, Edge] = {}
        effects = [b.has_had_effect]
        for fact, arm in ((condition, then), (negation(condition), otherwise)):
            self._adopt(before)
            b.has_had_effect = effects[0]
            with b.control_flow(fact) as draft, suppress(Unreachable):
                drafts.append(draft)
                arm()
                ends[fact] = self.here()
            effects.append(b.has_had_effect)
        b.has_had_effect = any(effects)
        if len(ends) == 1:
            # What follows is the rest of the one arm that goes on, so its values need no copies.
            ((fact, end),) = ends.items()
            going, leaving = drafts if fact is condition else drafts[::-1]
            b.emit(nodes.Branch(negation(fact), ()), leaving, Draft())
            b.draft.extend(going)
            b.facts.learn(fact)
            self._adopt(end.variables)
            return
        b.emit(nodes.Branch(condition, ()), *drafts)
        if not ends:
            raise Unreachable
        self._join(list(ends.values()), live, mark, before)

    def counted_loop(
        self, loop: ast.For, hint: str, length: Index, regroup: bool, trip: Callable[[Index], None]
    ) -> None:
        """Trace a loop of `length` trips for a `for` statement. `trip` is given the counter."""
        b, carried, after = self.b, self.frame.liveness.carried[loop], self.frame.liveness.on_exhaustion[loop]
        store_pending(b)
        entry, mark = self.here(), b.names.mark()
        counter = b.counter(hint, ZERO, length)
        facts = (at_most(0, counter), at_most(counter + 1, length))
        head, back, draft = self._fixed_point(loop, entry, mark, carried, facts, lambda: trip(counter))
        b.emit(nodes.Loop(str(counter), ZERO, length, (), regroup), draft)
        # What every trip sets afresh is stored only for the code after the loop.
        late_names = [name for name in self._own(after) if name not in head.names]
        ends = [back] if back else []
        changes = any(end.variables.get(name) is not entry.variables.get(name) for end in ends for name in after)
        # The values from before the loop matter only if it may make no trip.
        if not (changes and b.facts.decide_branch(at_most(1, length))):
            ends.insert(0, entry)
        late = Join(b, late_names, [end.variables for end in ends], mark)
        for end in ends:
            late.store(end)
        self._adopt(head.load([end.variables for end in ends]) | late.load())
        for reference in late.loaded_references.values():
            b.aliases.link(reference, head.loaded_references.values())

    def endless_loop(self, carried: Collection[str], trip: Step) -> None:
        """Trace a loop that only a jump can end."""
        loop = next(step.current for step in reversed(self.frame.path) if isinstance(step, RestOfBlock))
        assert isinstance(loop, Loop)
        _, _, draft = self._fixed_point(loop, self.here(), self.b.names.mark(), carried, (), trip)
        self.b.emit(nodes.While(()), draft)
        raise Unreachable

    def attempt(self, trace: Step, has_remedy: Handles = lambda error: True) -> UnsupportedError | None:
        """Trace something that may be unsupported. If it is, roll back and return the error.

        An error for which the caller never `has_remedy` may be dealt with where it arises, which saves tracing again.
        """
        b, variables, line = self.b, self._variables(), self.b.line
        start, has_had_effect = b.checkpoint(), b.has_had_effect
        try:
            with self.rewinder.leaving_errors_to(has_remedy):
                trace()
        except UnsupportedError as error:
            error.line = error.line or b.line
            b.roll_back(start)
            self._adopt(variables)
            b.line, b.has_had_effect = line, has_had_effect
            return error
        return None

    def _fixed_point(
        self, loop: Loop, entry: Edge, mark: int, carried: Collection[str], facts: Sequence[Expr], trip: Step
    ) -> tuple[Join, Edge | None, Draft]:
        """The join at a loop's head, its back edge if the body ends, and the body.

        The body is traced again until the types at its end are among those that its start allows for. Within a
        tentative pass of an outer loop it is traced only once, and the next pass of that loop goes on from there. So a
        whole nest takes a few passes, and not a few for each level.
        """
        b, outer = self.b, self._passes.current
        key = outer.key(self.frame, loop) if outer else None
        held = {} if b.open_loops else self._guess_holders(loop)
        first = {name: self._value(entry.variables, name) for name in self._own(carried)}
        guess, this = self._first_pass(loop, first, outer.earlier.get(key) if outer else None)
        guess = {**guess, **held}
        seen: list[Variables] = [entry.variables]
        head = Join(b, self._own(carried), [*seen, {**entry.variables, **guess}] if guess else seen, mark)
        for _ in range(_MOST_PASSES):
            start, began, reruns, had_effect = b.checkpoint(), b.now(), b.reruns, b.has_had_effect
            back = None
            with self._passes.inside(this), b.control_flow(*facts, is_loop=True) as draft:
                loaded = head.load()
                self._adopt({**entry.variables, **loaded})
                with suppress(Unreachable):
                    trip()
                    back = self.here()
            if back:
                unchanged = {name: first[name] for name in guess if back.variables.get(name) is loaded[name]}
                seen = [*seen, {**back.variables, **unchanged}]
            wider = Join(b, self._own(carried), seen, mark) if back or guess else head
            # A check cannot run the call again if it comes after an effect of the previous trip.
            reruns_too_late = b.has_had_effect and not had_effect and b.reruns > reruns
            # Around much work, a guess that was too wide costs less than another pass would.
            may_be_wide = bool(guess) and not b.open_loops and b.size - start.size > _LARGE_BODY
            is_stable = wider.forms == head.forms or self._still_serves(head, wider, back if may_be_wide else None)
            is_final = is_stable and not this.is_unsettled and not reruns_too_late
            if outer:
                outer.learnt[key] = Memory({name: self._value(seen[-1], name) for name in wider.varying}, this.learnt)
            if is_final:
                head.store_all([entry, back] if back else [entry])
                self._act_on_hints(draft)
                return head, back, draft
            exits = b.open_jumps[len(start.open_jumps) :]
            can_end = bool(exits or facts)
            # The cost of a loop's callbacks is judged from its body, so such a body has to be the real one.
            if outer and outer.is_tentative and can_end and not b.changes.has_call_since(began):
                outer.is_unsettled = True
                self._widen_exits(exits, loaded, wider)
                return wider, back, draft
            head, guess, this = wider, {}, Pass(this.learnt, is_tentative=False)
            b.roll_back(start)
        raise UnsupportedError("a variable whose type changes on every trip of a loop", "give it one type and rank")

    def _still_serves(self, head: Join, wider: Join, back: Edge | None) -> bool:
        """Whether the head is like `wider` once the extents that the body has found equal count as such.

        With `back`, it is enough that the head can carry what arrives on that edge, if it has no array to spare.
        """
        if head.names != wider.names or head.array_count != wider.array_count:
            return False
        needed = Join(self.b, head.names, [*head.edges, back.variables], head.mark) if back else wider
        return needed.forms == {name: form.with_indices(self.b.facts.canonical) for name, form in head.forms.items()}

    def _guess_holders(self, loop: Loop) -> Variables:
        """The guess for the variables that will keep an object alive from one trip to the next, as holders."""
        frame, held = self.frame, foreseen_objects(loop, self.frame)
        held = {name: x for name, x in held.items() if not self.b.has_hint(Treatment.TYPED_HOLDER, (frame.key, name))}
        frame.holders.update(held)
        frame.untyped_holders.update(held)
        return held

    def _first_pass(self, loop: Loop, first: Variables, memory: Memory | None) -> tuple[Variables, Pass]:
        """The guess and the state for the first pass over a loop, whose carried variables start as `first`."""
        outer = self._passes.current
        is_tentative = outer is not None and outer.is_tentative
        if memory:
            return remembered(memory, first), Pass(memory.inner, is_tentative)
        # A tentative pass over an outer loop would take on whatever a wrong guess has made of the variables.
        guess = foreseen(loop, first, self.frame, is_bold=not is_tentative)
        return guess, Pass({}, is_tentative or is_first_pass_tentative(loop, first, self.frame))

    def _widen_exits(self, exits: Sequence[Edge], loaded: Variables, wider: Join) -> None:
        """Give the jumps out of an unfinished loop the types that later trips would start with."""
        later = wider.load() if exits else {}
        for edge in exits:
            unchanged = (name for name, value in loaded.items() if edge.variables.get(name) is value)
            edge.variables = {**edge.variables, **{name: later[name] for name in unchanged}}

    def _act_on_hints(self, body: Draft) -> None:
        """Trace again with the hints that a loop's body has left, as soon as that body is certain to be kept."""
        if not self.b.open_loops and (retrace_hints := list(body.retrace_hints())):
            raise Retrace(*retrace_hints)

    def _value(self, variables: Variables, name: str) -> Value:
        return variables.get(name, self.b.objects.initial_attributes.get(name, UNBOUND))

    def _join(self, edges: Sequence[Edge], live: Collection[str], mark: int, before: Variables) -> None:
        """Go on where the edges meet. The numbers and arrays from `before` that every edge still has need no look."""
        names = self._own(live)
        for value in (edge.variables.get(name) for edge in edges for name in names):
            # Such a function has nothing that was computed on its own path.
            if type(value) is Closure and value.frame is self.frame and not (value.defaults or value.shared):
                self.b.will_change(value)
                value.created_at = min(value.created_at, mark)
        kept = {name: value for name in names if type(value := before.get(name)) in (Number, ArrayValue, Choice)}
        for edge in edges:
            kept = {name: value for name, value in kept.items() if edge.variables.get(name) is value}
        self._adopt(kept | join(self.b, edges, [name for name in names if name not in kept], mark))

    def _variables(self) -> Variables:
        """The frame's variables, and the attributes that are treated as variables."""
        return self.frame.variables | self.b.objects.attributes

    def _adopt(self, variables: Variables) -> None:
        """Make these the present values of the variables and attributes."""
        attributes = self.b.objects.initial_attributes
        self.frame.variables = {name: value for name, value in variables.items() if name not in attributes}
        self.b.objects.attributes = {name: value for name, value in variables.items() if name in attributes}

    def _own(self, names: Collection[str]) -> list[str]:
        """The variables that a join has to carry: this frame's among `names`, its holders, and the attributes."""
        local = (name for name in {*names, *self.frame.holders} if name in self.frame.liveness.local or name == RESULT)
        return sorted((*local, *self.b.objects.initial_attributes))
