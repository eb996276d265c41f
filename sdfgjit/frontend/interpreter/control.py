"""Traces control flow: blocks that are jumped out of, branches, and loops to a fixed point of their types."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NoReturn

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.builder import Builder, Draft, Unreachable
from sdfgjit.frontend.core.frames import RESULT, Frame, Target
from sdfgjit.frontend.core.merge import Edge, Join, Variables, join
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import Expr, at_most, negation
from sdfgjit.ir.index import ZERO, Index

_MOST_PASSES = 12


class Control:
    def __init__(self, b: Builder, frame: Frame) -> None:
        self.b, self.frame = b, frame
        self._targets: list[Target] = []

    def here(self) -> Edge:
        return Edge(self.b.reserve(), self._variables())

    def jump(self, target: Target | None) -> NoReturn:
        assert target is not None
        target.edges.append(edge := self.here())
        self.b.emit(nodes.Break(target.label))
        self.b.open_jumps += (edge,)
        raise Unreachable

    def block(self, hint: str, live: Collection[str], body: Callable[[Target], None]) -> None:
        """Trace code that may jump to its own end."""
        b = self.b
        target, start, mark, snapshot = Target(b.names.fresh(hint)), len(b.draft), b.names.mark(), b.snapshot()
        falls_through = True
        self._targets.append(target)
        try:
            body(target)
        except Unreachable:
            falls_through = False
        finally:
            self._targets.pop()
        if not target.edges and not falls_through:
            raise Unreachable
        b.open_jumps = tuple(edge for edge in b.open_jumps if edge not in target.edges)
        if len(target.edges) == 1 and not falls_through and b.draft[-2:-1] and b.draft[-2] is target.edges[0].place:
            b.draft.pop()  # The only jump is the last statement.
        elif target.edges:
            edges = [*target.edges, self.here()] if falls_through else target.edges
            inner, b.draft[start:] = b.draft[start:], []
            b.emit(nodes.Block(target.label, ()), inner)
            b.restore(snapshot)
            self._meet(edges, live, mark)

    def branch(
        self, condition: Expr, live: Collection[str], then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        b = self.b
        if (known := b.facts.decide_branch(condition)) is not None:
            return then() if known else otherwise()
        before, mark = self._variables(), b.names.mark()
        drafts: list[Draft] = []
        ends: dict[Expr, Edge] = {}
        for fact, arm in ((condition, then), (negation(condition), otherwise)):
            self._adopt(before)
            with b.control_flow(fact) as draft:
                drafts.append(draft)
                with suppress(Unreachable):
                    arm()
                    ends[fact] = self.here()
        if len(ends) == 1:
            # What follows is the rest of the one arm that goes on, so its values need no copies.
            ((fact, end),) = ends.items()
            going, leaving = drafts if fact is condition else drafts[::-1]
            b.emit(nodes.Branch(negation(fact), ()), leaving, [])
            b.draft.extend(going)
            b.facts.learn(fact)
            self._adopt(end.variables)
            return
        b.emit(nodes.Branch(condition, ()), *drafts)
        if not ends:
            raise Unreachable
        self._meet(list(ends.values()), live, mark)

    def counted_loop(
        self,
        hint: str,
        length: Index,
        regroup: bool,
        carried: Collection[str],
        after: Collection[str],
        trip: Callable[[Index], None],
    ) -> None:
        b = self.b
        store_pending(b)
        entry, mark = self.here(), b.names.mark()
        counter = b.counter(hint, ZERO, length)
        facts = (at_most(0, counter), at_most(counter + 1, length))
        head, back, draft = self._fixed_point(entry, mark, carried, facts, lambda: trip(counter))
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
            b.link(reference, head.loaded_references.values())

    def endless_loop(self, carried: Collection[str], trip: Callable[[], None]) -> None:
        _, _, draft = self._fixed_point(self.here(), self.b.names.mark(), carried, (), trip)
        self.b.emit(nodes.While(()), draft)
        raise Unreachable

    def attempt(self, trace: Callable[[], None]) -> UnsupportedError | None:
        """Trace, or undo the attempt and say why it failed."""
        b, variables, line = self.b, self._variables(), self.b.line
        start, undo = len(b.draft), self._checkpoint()
        try:
            trace()
        except UnsupportedError as error:
            error.line = error.line or b.line
            del b.draft[start:]
            undo()
            self._adopt(variables)
            b.line = line
            return error
        return None

    def _fixed_point(
        self, entry: Edge, mark: int, carried: Collection[str], facts: Sequence[Expr], trip: Callable[[], None]
    ) -> tuple[Join, Edge | None, Draft]:
        """Trace a loop's body until the types at its end are among those that its start allows for."""
        b = self.b
        undo = self._checkpoint()
        seen: list[Variables] = [entry.variables]
        head = Join(b, self._own(carried), seen, mark)
        for _ in range(_MOST_PASSES):
            back = None
            with b.loop_body(*facts) as draft:
                self._adopt({**entry.variables, **head.load()})
                with suppress(Unreachable):
                    trip()
                    back = self.here()
            wider = Join(b, self._own(carried), seen := [*seen, back.variables], mark) if back else head
            if wider.forms == head.forms:
                head.store_all([entry, back] if back else [entry])
                return head, back, draft
            head = wider
            undo()
        raise UnsupportedError("a variable whose type changes on every trip of a loop", "give it one type and rank")

    def _checkpoint(self) -> Callable[[], None]:
        """A way to forget the jumps of a trace that is thrown away."""
        jumps, targets = self.b.open_jumps, [(target, len(target.edges)) for target in self._targets]

        def undo() -> None:
            self.b.open_jumps = jumps
            self.b.pending.clear()
            for target, count in targets:
                del target.edges[count:]

        return undo

    def _meet(self, edges: Sequence[Edge], live: Collection[str], mark: int) -> None:
        self._adopt(join(self.b, edges, self._own(live), mark))

    def _variables(self) -> Variables:
        return self.frame.variables | self.b.attributes

    def _adopt(self, variables: Variables) -> None:
        attributes = self.b.initial_attributes
        self.frame.variables = {name: value for name, value in variables.items() if name not in attributes}
        self.b.attributes = {name: value for name, value in variables.items() if name in attributes}

    def _own(self, names: Collection[str]) -> list[str]:
        local = (name for name in names if name in self.frame.liveness.local or name == RESULT)
        return sorted((*local, *self.b.initial_attributes))
