"""Raises a state machine to loops and branches.

Each strongly connected part is a loop, and the jumps between parts all go forward, so they are breaks out of blocks.
A loop with several ways in first gets a single one, which dispatches on a new variable.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import networkx

from sdfgjit.analysis.bounds import follows
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.core.facts import as_comparison
from sdfgjit.handbuilt.parsing import index_condition, index_or_none, parse
from sdfgjit.handbuilt.scopes import Scope, blaming
from sdfgjit.handbuilt.tasklets import evaluate
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import BOOL, INT64, Expr, Read, all_of, any_of, index_value, negation
from sdfgjit.ir.index import ONE, ZERO, Index, maximum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body
from sdfgjit.passes.simplify.control_flow import simplified


@dataclass(eq=False)
class Step:
    """A state, or a junction that stands for none. `assigned` are the variables that are set on every way to it."""

    name: str
    lower: Callable[[Scope, frozenset[str]], Body] | None = None
    writes: frozenset[str] = frozenset()
    assigned: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Transition:
    target: Step
    condition: ast.expr | None
    assignments: Mapping[str, ast.expr]
    line: SourceLine | None = None


class _Count(NamedTuple):
    """A loop whose `variable` moves by `step` for as long as `margin` is not negative."""

    onward: Transition
    variable: str
    step: int
    margin: Index


class Machine:
    def __init__(self, start: Step, transitions: Mapping[Step, Sequence[Transition]]) -> None:
        self._start = start
        self._ways = {step: list(ways) for step, ways in transitions.items()}
        self._note_assigned()

    def raised(self, scope: Scope) -> Body:
        end = scope.program.names.fresh("end")
        return _block(end, self._region(list(self._ways), self._start, scope, {None: end}))

    def _note_assigned(self) -> None:
        everything = frozenset(name for ways in self._ways.values() for way in ways for name in way.assignments)
        for step in self._ways:
            step.assigned = frozenset() if step is self._start else everything
        pending = list(self._ways)
        while pending:
            source = pending.pop()
            for way in self._ways[source]:
                if not way.target.assigned <= (certain := source.assigned.union(way.assignments)):
                    way.target.assigned &= certain
                    pending.append(way.target)

    def _region(self, steps: list[Step], entry: Step, scope: Scope, labels: Mapping[Step | None, str]) -> Body:
        """`labels` has the block to leave for each jump out of the region or back to its entry; None is the end."""
        parts = [self._with_one_way_in(part, entry, scope) for part in self._parts(steps, entry)]
        labels = {**labels, **{part[0]: scope.program.names.fresh(part[0].name) for part in parts[1:]}}
        body: Body = ()
        for position, (head, *others) in enumerate(parts):
            body = _block(labels[head], body) if position else body
            if head is not entry and (others or any(way.target is head for way in self._ways[head])):
                body += self._loop([head, *others], scope, labels)
            else:
                body += head.lower(scope, head.assigned) if head.lower else ()
                body += self._jumps(head, self._ways[head], scope, labels)
        return body

    def _parts(self, steps: list[Step], entry: Step) -> list[list[Step]]:
        graph, positions = networkx.DiGraph(), {step: position for position, step in enumerate(steps)}
        graph.add_nodes_from(steps)
        graph.add_edges_from(
            (step, way.target) for step in steps for way in self._ways[step] if way.target in positions.keys() - {entry}
        )
        condensed = networkx.condensation(graph)
        members = {part: sorted(found, key=positions.__getitem__) for part, found in condensed.nodes(data="members")}
        order = networkx.lexicographical_topological_sort(condensed, lambda part: positions[members[part][0]])
        return [members[part] for part in order]

    def _with_one_way_in(self, part: list[Step], entry: Step, scope: Scope) -> list[Step]:
        """The part with its head first."""
        entered = {way.target for step, ways in self._ways.items() if step not in part for way in ways}
        heads = [step for step in part if step in entered or step is entry]
        if len(heads) == 1:
            return [*heads, *(step for step in part if step not in heads)]
        program = scope.program
        selector = program.names.fresh("next_state")
        program.variables[selector] = Read(INT64, Memlet.element(selector))
        junction = Step("junction", assigned=frozenset({selector}))
        for ways in self._ways.values():
            for position, way in enumerate(ways):
                if way.target in heads:
                    chosen = {**way.assignments, selector: ast.Constant(heads.index(way.target))}
                    ways[position] = replace(way, target=junction, assignments=chosen)
        tests = [*(parse(f"{selector} == {k}") for k in range(len(heads) - 1)), None]
        self._ways[junction] = [Transition(head, test, {}) for head, test in zip(heads, tests, strict=True)]
        return [junction, *part]

    def _loop(self, part: list[Step], scope: Scope, labels: Mapping[Step | None, str]) -> Body:
        head, again = part[0], scope.program.names.fresh("continue")
        if count := self._count(part, scope):
            return self._counted_loop(part, count, scope, labels, again)
        trip = _block(again, self._region(part, head, scope, {**labels, head: again}))
        return (nodes.While(trip, line=self._ways[head][0].line),)

    def _count(self, part: list[Step], scope: Scope) -> _Count | None:
        head, program = part[0], scope.program
        onward = [way for way in self._ways[head] if way.target in part]
        if head.lower or len(onward) != 1 or not (condition := _on_integers(onward[0].condition, scope)):
            return None
        for earlier in self._ways[head][: self._ways[head].index(onward[0])]:
            other = _on_integers(earlier.condition, scope)
            if not other or not follows(negation(all_of(other, condition)), (), ()):
                return None
        inside = [way for step in part[1:] for way in self._ways[step]] + onward
        changed = {name for way in inside for name in way.assignments}.union(*(step.writes for step in part))
        relation, margin = as_comparison(condition) or ("", ZERO)
        if relation != ">=" or len(moving := margin.symbols & changed) != 1 or not moving <= program.variables.keys():
            return None
        (variable,) = moving
        updates = {
            way.target is head and _increment(way, variable)
            for way in inside
            if way.target is head or variable in way.assignments
        }
        step = updates.pop() if len(updates) == 1 else None
        if not step or margin.coefficient(variable) is not (-ONE if step > 0 else ONE):
            return None
        return _Count(onward[0], variable, step, margin)

    def _counted_loop(
        self, part: list[Step], count: _Count, scope: Scope, labels: Mapping[Step | None, str], again: str
    ) -> Body:
        head, (onward, variable, step, margin) = part[0], count
        before, holder = replace(scope.anew(head.assigned), line=onward.line), scope.program.variables[variable].memlet
        with blaming(f"the edge from `{head.name}` to `{onward.target.name}`"):
            first = before.index(self._initial_value(part, variable, scope) or symbol(variable))
            values = before.meanings(margin.symbols - {variable}) | {variable: first}
        length = margin.substitute(values) // abs(step) + 1
        start, stop = (first, first + length) if step == 1 else (ZERO, length)
        counter = scope.program.counter(variable, start, stop)
        loop = nodes.Loop(counter, start, stop, (), line=onward.line)
        value = symbol(counter) if step == 1 else first + symbol(counter) * step
        inner = replace(scope, values={**scope.values, **values, variable: value}, loops=(*scope.loops, loop))

        exits, self._ways[head] = (
            [way for way in self._ways[head] if way is not onward],
            [replace(onward, condition=None)],
        )
        for ways in (self._ways[each] for each in part):
            ways[:] = [replace(way, assignments=_without(way.assignments, variable)) for way in ways]
        trip = _block(again, self._region(part, head, inner, {**labels, head: again}))
        if any(node.open_labels for node in trip):
            trip = (nodes.Tasklet(holder, index_value(value), line=onward.line), *trip)
        final = nodes.Tasklet(holder, index_value(first + maximum(length, 0) * step), line=onward.line)
        return (*before.prelude, replace(loop, body=trip), final, *self._jumps(head, exits, scope, labels, [onward]))

    def _initial_value(self, part: Collection[Step], variable: str, scope: Scope) -> Index | None:
        """What every way into the loop assigns, as long as that still means the same afterwards."""
        ways = [way for step, own in self._ways.items() if step not in part for way in own if way.target in part]
        values = {variable in way.assignments and index_or_none(way.assignments[variable]) for way in ways}
        value = values.pop() if len(values) == 1 else None
        if not value or not all(map(scope.program.is_integer, value.symbols)):
            return None
        return value if all(value.symbols.isdisjoint(way.assignments) for way in ways) else None

    def _jumps(
        self,
        source: Step,
        ways: Sequence[Transition],
        scope: Scope,
        labels: Mapping[Step | None, str],
        rejected: Sequence[Transition] = (),
    ) -> Body:
        """The first transition whose condition holds is taken. If there is none, the SDFG ends."""
        if not ways:
            return (nodes.Break(labels[None]),)
        way, tried = ways[0], [*rejected, ways[0]]
        testing, setting = (replace(scope.anew(source.assigned), line=way.line) for _ in range(2))
        with blaming(f"the edge from `{source.name}` to `{way.target.name}`"):
            jump = (*_assignments(way, setting), nodes.Break(labels[way.target]))
            if way.condition is None or _are_exhaustive([each.condition for each in tried], scope):
                return jump
            condition, steps = evaluate(testing, way.condition, BOOL)
        branch = nodes.Branch(condition, jump, self._jumps(source, ways[1:], scope, labels, tried), line=way.line)
        return (*testing.prelude, *steps, *simplified(branch))


def _assignments(way: Transition, scope: Scope) -> Body:
    """All at once: each value is computed before any is stored."""
    body: list[nodes.Node] = []
    stores = []
    for name, tree in way.assignments.items():
        variable = scope.program.variables[name]
        value, steps = evaluate(scope, tree, variable.dtype)
        body += steps
        stores.append(nodes.Tasklet(variable.memlet, value, line=way.line))
    return (*scope.prelude, *body, *stores)


def _block(label: str, body: Body) -> Body:
    return tuple(simplified(nodes.Block(label, body)))


def _without(assignments: Mapping[str, ast.expr], name: str) -> dict[str, ast.expr]:
    return {other: tree for other, tree in assignments.items() if other != name}


def _increment(way: Transition, variable: str) -> int | None:
    value = index_or_none(way.assignments[variable]) if variable in way.assignments else None
    return gap.offset if value and (gap := value - symbol(variable)).is_constant else None


def _on_integers(tree: ast.expr | None, scope: Scope) -> Expr | None:
    condition = tree and index_condition(tree)
    return condition if condition and all(map(scope.program.is_integer, condition.symbols)) else None


def _are_exhaustive(conditions: Sequence[ast.expr | None], scope: Scope) -> bool:
    texts = {ast.dump(each) for each in conditions if each}
    if any(
        isinstance(x, ast.UnaryOp) and isinstance(x.op, ast.Not) and ast.dump(x.operand) in texts for x in conditions
    ):
        return True
    return follows(any_of(*filter(None, (_on_integers(each, scope) for each in conditions))), (), ())
