"""Raises a state machine to loops and branches.

Each strongly connected part is a loop, and the jumps between parts all go forward, so they are breaks out of blocks.
A loop with several entries first gets a single one, which dispatches on a new variable.
"""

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
from sdfgjit.passes.primitives.simplification import simplified


@dataclass(eq=False)
class Step:
    """A state, or a junction that stands for none. `assigned` are the variables that are set on every path to it."""

    name: str
    lower: Callable[[Scope, frozenset[str]], Body] | None = None
    writes: frozenset[str] = frozenset()
    assigned: frozenset[str] = frozenset()


# The label of the block to leave for a jump to each step. None stands for the end of the SDFG.
Labels = Mapping[Step | None, str]


@dataclass(frozen=True, eq=False)
class Transition:
    """An edge out of a step. It is taken if its condition holds, and that of no earlier edge does."""

    target: Step
    condition: ast.expr | None
    assignments: Mapping[str, ast.expr]
    line: SourceLine | None = None


Transitions = Sequence[Transition]


class _Count(NamedTuple):
    """A loop whose `variable` moves by `step` for as long as `margin` is not negative."""

    onward: Transition
    variable: str
    step: int
    margin: Index


class Machine:
    """A state machine that is being raised. Raising rewrites its transitions, so it can be done only once."""

    def __init__(self, start: Step, transitions: Mapping[Step, Transitions]) -> None:
        self._start = start
        self._outgoing = {step: list(edges) for step, edges in transitions.items()}
        self._note_assigned()

    def raised(self, scope: Scope) -> Body:
        """The structured body that does what the machine does."""
        end = scope.program.names.fresh("end")
        return _block(end, self._region(list(self._outgoing), self._start, scope, {None: end}))

    def _note_assigned(self) -> None:
        """Find each step's `assigned`, by the usual dataflow analysis of definite assignment."""
        everything = frozenset(name for edges in self._outgoing.values() for edge in edges for name in edge.assignments)
        for step in self._outgoing:
            step.assigned = frozenset() if step is self._start else everything
        pending = list(self._outgoing)
        while pending:
            source = pending.pop()
            for edge in self._outgoing[source]:
                certain = source.assigned.union(edge.assignments)
                if not edge.target.assigned <= certain:
                    edge.target.assigned &= certain
                    pending.append(edge.target)

    def _region(self, steps: list[Step], entry: Step, scope: Scope, labels: Labels) -> Body:
        """The body for some steps. `labels` has a block for each jump out of them, or back to their entry."""
        parts = [self._with_one_entry(part, entry, scope) for part in self._parts(steps, entry)]
        labels = {**labels, **{part[0]: scope.program.names.fresh(part[0].name) for part in parts[1:]}}
        body: Body = ()
        for position, (head, *others) in enumerate(parts):
            body = _block(labels[head], body) if position else body
            if head is not entry and (others or any(edge.target is head for edge in self._outgoing[head])):
                body += self._loop([head, *others], scope, labels)
            else:
                body += head.lower(scope, head.assigned) if head.lower else ()
                body += self._jumps(head, self._outgoing[head], scope, labels)
        return body

    def _parts(self, steps: list[Step], entry: Step) -> list[list[Step]]:
        """The strongly connected parts of the steps, in topological order. Edges back to the entry do not count."""
        graph, positions = networkx.DiGraph(), {step: position for position, step in enumerate(steps)}
        graph.add_nodes_from(steps)
        inside = positions.keys() - {entry}
        for step in steps:
            graph.add_edges_from((step, edge.target) for edge in self._outgoing[step] if edge.target in inside)
        condensed = networkx.condensation(graph)
        members = {part: sorted(found, key=positions.__getitem__) for part, found in condensed.nodes(data="members")}
        order = networkx.lexicographical_topological_sort(condensed, lambda part: positions[members[part][0]])
        return [members[part] for part in order]

    def _with_one_entry(self, part: list[Step], entry: Step, scope: Scope) -> list[Step]:
        """The part with its head first. If it has several entries, a new junction becomes its head."""
        entered = {edge.target for step, edges in self._outgoing.items() if step not in part for edge in edges}
        heads = [step for step in part if step in entered or step is entry]
        if len(heads) == 1:
            return [*heads, *(step for step in part if step not in heads)]
        program = scope.program
        selector = program.names.fresh("next_state")
        program.variables[selector] = Read(INT64, Memlet.element(selector))
        junction = Step("junction", assigned=frozenset({selector}))
        for edges in self._outgoing.values():
            for position, edge in enumerate(edges):
                if edge.target in heads:
                    chosen = {**edge.assignments, selector: ast.Constant(heads.index(edge.target))}
                    edges[position] = replace(edge, target=junction, assignments=chosen)
        tests = [*(parse(f"{selector} == {k}") for k in range(len(heads) - 1)), None]
        self._outgoing[junction] = [Transition(head, test, {}) for head, test in zip(heads, tests, strict=True)]
        return [junction, *part]

    def _loop(self, part: list[Step], scope: Scope, labels: Labels) -> Body:
        """The loop for a strongly connected part: a counted one if it can be, and otherwise a `While`."""
        head, again = part[0], scope.program.names.fresh("continue")
        if count := self._count(part, scope):
            return self._counted_loop(part, count, scope, labels, again)
        trip = _block(again, self._region(part, head, scope, {**labels, head: again}))
        return (nodes.While(trip, line=self._outgoing[head][0].line),)

    def _count(self, part: list[Step], scope: Scope) -> _Count | None:
        """How the part counts, if its head only tests one variable that every trip moves by a constant."""
        head, program = part[0], scope.program
        onward = [edge for edge in self._outgoing[head] if edge.target in part]
        if head.lower or len(onward) != 1 or not (condition := _on_integers(onward[0].condition, scope)):
            return None
        for earlier in self._outgoing[head][: self._outgoing[head].index(onward[0])]:
            other = _on_integers(earlier.condition, scope)
            if not other or not follows(negation(all_of(other, condition)), (), ()):
                return None
        inside = [edge for step in part[1:] for edge in self._outgoing[step]] + onward
        changed = {name for edge in inside for name in edge.assignments}.union(*(step.writes for step in part))
        relation, margin = as_comparison(condition) or ("", ZERO)
        moving = margin.symbols & changed
        if relation != ">=" or len(moving) != 1 or not moving <= program.variables.keys():
            return None
        (variable,) = moving
        # Every back edge has to move the variable by the same step, and no other edge may assign it.
        relevant = [edge for edge in inside if edge.target is head or variable in edge.assignments]
        updates = {edge.target is head and _increment(edge, variable) for edge in relevant}
        step = updates.pop() if len(updates) == 1 else None
        if not step or margin.coefficient(variable) is not (-ONE if step > 0 else ONE):
            return None
        return _Count(onward[0], variable, step, margin)

    def _counted_loop(self, part: list[Step], count: _Count, scope: Scope, labels: Labels, again: str) -> Body:
        """The `Loop` for a part that counts, followed by the variable's final value and the head's exits."""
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

        exits = [edge for edge in self._outgoing[head] if edge is not onward]
        self._outgoing[head] = [replace(onward, condition=None)]
        for edges in (self._outgoing[each] for each in part):
            edges[:] = [replace(edge, assignments=_without(edge.assignments, variable)) for edge in edges]
        trip = _block(again, self._region(part, head, inner, {**labels, head: again}))
        if any(node.open_labels for node in trip):
            trip = (nodes.Tasklet(holder, index_value(value), line=onward.line), *trip)
        final = nodes.Tasklet(holder, index_value(first + maximum(length, 0) * step), line=onward.line)
        return (*before.prelude, replace(loop, body=trip), final, *self._jumps(head, exits, scope, labels, [onward]))

    def _initial_value(self, part: Collection[Step], variable: str, scope: Scope) -> Index | None:
        """The value that every edge into the loop gives the variable, if that still means the same afterwards."""
        edges = [
            edge for step, own in self._outgoing.items() if step not in part for edge in own if edge.target in part
        ]
        values = {variable in edge.assignments and index_or_none(edge.assignments[variable]) for edge in edges}
        value = values.pop() if len(values) == 1 else None
        if not value or not all(map(scope.program.is_integer, value.symbols)):
            return None
        return value if all(value.symbols.isdisjoint(edge.assignments) for edge in edges) else None

    def _jumps(
        self, source: Step, edges: Transitions, scope: Scope, labels: Labels, rejected: Transitions = ()
    ) -> Body:
        """The branches that take the first transition whose condition holds. If none does, the SDFG ends."""
        if not edges:
            return (nodes.Break(labels[None]),)
        edge, tried = edges[0], [*rejected, edges[0]]
        testing, setting = (replace(scope.anew(source.assigned), line=edge.line) for _ in range(2))
        with blaming(f"the edge from `{source.name}` to `{edge.target.name}`"):
            jump = (*_assignments(edge, setting), nodes.Break(labels[edge.target]))
            if edge.condition is None or _are_exhaustive([each.condition for each in tried], scope):
                return jump
            condition, steps = evaluate(testing, edge.condition, BOOL)
        branch = nodes.Branch(condition, jump, self._jumps(source, edges[1:], scope, labels, tried), line=edge.line)
        return (*testing.prelude, *steps, *simplified(branch))


def _assignments(edge: Transition, scope: Scope) -> Body:
    """The nodes for a transition's assignments. Each value is computed before any is stored."""
    body: list[nodes.Node] = []
    stores = []
    for name, tree in edge.assignments.items():
        variable = scope.program.variables[name]
        value, steps = evaluate(scope, tree, variable.dtype)
        body += steps
        stores.append(nodes.Tasklet(variable.memlet, value, line=edge.line))
    return (*scope.prelude, *body, *stores)


def _block(label: str, body: Body) -> Body:
    return tuple(simplified(nodes.Block(label, body)))


def _without(assignments: Mapping[str, ast.expr], name: str) -> dict[str, ast.expr]:
    return {other: tree for other, tree in assignments.items() if other != name}


def _increment(edge: Transition, variable: str) -> int | None:
    """The constant that the transition adds to the variable, or None."""
    value = index_or_none(edge.assignments[variable]) if variable in edge.assignments else None
    gap = value and value - symbol(variable)
    return gap.offset if gap and gap.is_constant else None


def _on_integers(tree: ast.expr | None, scope: Scope) -> Expr | None:
    """The condition as an expression, if it only compares indices."""
    condition = tree and index_condition(tree)
    return condition if condition and all(map(scope.program.is_integer, condition.symbols)) else None


def _are_exhaustive(conditions: Sequence[ast.expr | None], scope: Scope) -> bool:
    """Whether one of the conditions is certain to hold."""
    texts = {ast.dump(each) for each in conditions if each}
    negated = [each.operand for each in conditions if isinstance(each, ast.UnaryOp) and isinstance(each.op, ast.Not)]
    if not texts.isdisjoint(map(ast.dump, negated)):
        return True
    return follows(any_of(*filter(None, (_on_integers(each, scope) for each in conditions))), (), ())
