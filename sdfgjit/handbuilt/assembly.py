"""Puts a built graph together: its arguments, its allocations and its raised state machine."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import networkx

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import Fault, InvalidSDFG, SourceLine
from sdfgjit.extension.expansion import LARGEST_SYMBOL
from sdfgjit.frontend.syntax import trees
from sdfgjit.handbuilt.control import Machine, Step, Transition
from sdfgjit.handbuilt.dataflow import lower_state
from sdfgjit.handbuilt.descriptors import Container
from sdfgjit.handbuilt.lifetimes import Home, allocated, homes_of
from sdfgjit.handbuilt.scopes import Program, Scope, blaming
from sdfgjit.handbuilt.states import AccessNode, MapEntry, State
from sdfgjit.handbuilt.topology import Topology
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.data import Array, Data, DType, Scalar, Stream
from sdfgjit.ir.expr import INT64, Read, all_of, at_most, constant
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body
from sdfgjit.ir.sdfg import SDFG, Parameter


class Link(NamedTuple):
    source: State
    target: State
    condition: ast.expr | None
    assignments: Mapping[str, ast.expr]
    line: SourceLine


def assemble(
    name: str,
    containers: Mapping[str, Container],
    declared: Mapping[str, DType],
    states: Sequence[State],
    links: Sequence[Link],
) -> SDFG:
    program = _program(containers, declared, states, links)
    given = {
        name: (name, each) for name, each in containers.items() if not each.data.transient or program.is_stream(name)
    }
    fixed = [each for each, dtype in program.symbols.items() if dtype == INT64 and each not in program.variables]
    scope = Scope(program, {each: symbol(each) for each in fixed}, given)
    _learn_extents(program, fixed, given)

    topologies = {state: Topology(state, program.is_stream) for state in states}
    parsed = (tree for link in links for tree in (link.condition, *link.assignments.values()) if tree)
    homes = homes_of(program, topologies.values(), {each for tree in parsed for each in trees.mentioned(tree)})
    with blaming(f"SDFG `{name}`"):
        allocations, scope = allocated(scope, homes[None], is_top=True)
    body = _machine(topologies, links, homes).raised(scope)

    scalars = {
        each: dtype
        for each, dtype in program.symbols.items()
        if each not in program.variables.keys() - program.initialized_by_caller
    }
    arguments: dict[str, Data] = {
        each: container.data for each, (_, container) in given.items() if each not in program.streams
    }
    arguments |= {each: Scalar(dtype, transient=False) for each, dtype in scalars.items()}
    ranges = (
        all_of(at_most(program.bounds[each][0], symbol(each)), at_most(symbol(each), LARGEST_SYMBOL)) for each in fixed
    )
    prologue = tuple(nodes.Check(condition, nodes.SYMBOL_RANGE) for condition in ranges)
    body = _with_variables(program, (*allocations, *body))
    sdfg = SDFG(
        name,
        arguments,
        {each: Parameter(each) for each in fixed},
        body,
        prologue,
        names=program.names,
        streams=program.streams,
    )
    validate(sdfg)
    return sdfg


def _program(
    containers: Mapping[str, Container], declared: Mapping[str, DType], states: Sequence[State], links: Sequence[Link]
) -> Program:
    assigned = dict.fromkeys(name for link in links for name in link.assignments)
    parameters = {
        name for state in states for each in state.vertices if isinstance(each, MapEntry) for name in each.ranges
    }
    symbols = dict(declared)
    for container in containers.values():
        is_given = not container.data.transient or isinstance(container.data, Stream)
        for name in sorted(container.data.symbols - containers.keys()):
            if is_given or name not in parameters.union(assigned):
                symbols.setdefault(name, INT64)
    program = Program(Names([*containers, *symbols]), dict(containers), symbols)
    for name in assigned:
        program.variables[name] = Read(symbols.get(name, INT64), Memlet.element(program.names.fresh(f"{name}.value")))
    program.streams = {name: each.data for name, each in containers.items() if isinstance(each.data, Stream)}
    return program


def _learn_extents(program: Program, fixed: Sequence[str], given: Mapping[str, tuple[str, Container]]) -> None:
    program.bounds |= dict.fromkeys(fixed, (-LARGEST_SYMBOL, LARGEST_SYMBOL))
    for name, (_, container) in given.items():
        with blaming(f"container `{name}`"):
            for other in sorted(container.data.symbols.difference(fixed)):
                raise Fault(f"its size depends on `{other}`, which is not an integer symbol that keeps its value")
        for extent in container.shape if isinstance(container.data, Array) else ():
            program.facts.append(at_most(0, extent))
            program.bounds |= {extent.name: (0, LARGEST_SYMBOL)} if extent.name else {}


def _machine(
    topologies: Mapping[State, Topology], links: Sequence[Link], homes: Mapping[Home, Sequence[str]]
) -> Machine:
    def step(topology: Topology) -> Step:
        def lower(scope: Scope, assigned: frozenset[str]) -> Body:
            for vertex in (each for each in topology.order if isinstance(each, AccessNode)):
                if vertex.name not in scope.program.containers:
                    topology.fail(vertex, "no container of that name is declared")
            return lower_state(topology, scope, homes, assigned)

        writes = frozenset(
            edge.memlet.data or ""
            for edge in topology.state.edges
            if not isinstance(edge.source, (AccessNode, MapEntry))
        )
        writes |= {edge.target.name for edge in topology.state.edges if isinstance(edge.target, AccessNode)}
        return Step(topology.state.name, lower if topology.order else None, writes)

    steps, start = {state: step(topology) for state, topology in topologies.items()}, Step("start")
    transitions = {start: [Transition(first, None, {}) for first in list(steps.values())[:1]]}
    transitions |= {each: [] for each in steps.values()}
    for link in links:
        transitions[steps[link.source]].append(
            Transition(steps[link.target], link.condition, link.assignments, link.line)
        )
    graph = networkx.DiGraph({source: [way.target for way in ways] for source, ways in transitions.items()})
    reached = networkx.descendants(graph, start)
    for state in (state for state, own in steps.items() if own not in reached):
        raise InvalidSDFG(f"{state}: no edge leads to it from the start, {next(iter(steps))}")
    return Machine(start, transitions)


def _with_variables(program: Program, body: Body) -> Body:
    """Variables get their first values. Those that only counted a loop vanish, since their stores would tie it."""
    read = nodes.State(body).reads
    unread = {variable.memlet.container for variable in program.variables.values()} - read

    def keep(node: nodes.Node) -> Iterable[nodes.Node]:
        return () if isinstance(node, nodes.Tasklet) and node.output.container in unread else (node,)

    def first_value(name: str, variable: Read) -> nodes.Tasklet:
        is_given = name in program.initialized_by_caller
        value = Read(variable.dtype, Memlet.element(name)) if is_given else constant(0, variable.dtype)
        return nodes.Tasklet(variable.memlet, value)

    return rewrite_nodes((*(first_value(*pair) for pair in program.variables.items()), *body), keep)
