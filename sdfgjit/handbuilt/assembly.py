"""Puts a built graph together: its arguments, its allocations and its raised state machine."""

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
from sdfgjit.ir.data import Array, DType, Scalar, Stream
from sdfgjit.ir.expr import INT64, Expr, Read, all_of, at_most, constant
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body
from sdfgjit.ir.sdfg import SDFG, Parameter


class Link(NamedTuple):
    """An edge between two states, with its parsed condition and assignments."""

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
    """The validated SDFG of what a builder has recorded. `declared` are the symbols that were added by name."""
    program = _program(containers, declared, states, links)
    given = {each: (each, container) for each, container in containers.items() if container.is_global}
    fixed = [each for each, dtype in program.symbols.items() if dtype == INT64 and each not in program.variables]
    scope = Scope(program, {each: symbol(each) for each in fixed}, given)
    _learn_extents(program, fixed, given)

    topologies = {state: Topology(state, program.is_stream) for state in states}
    parsed = (tree for link in links for tree in (link.condition, *link.assignments.values()) if tree)
    homes = homes_of(program, topologies.values(), {each for tree in parsed for each in trees.mentioned(tree)})
    with blaming(f"SDFG `{name}`"):
        allocations, scope = allocated(scope, homes[None], is_top=True)
    body = _machine(topologies, links, homes).raised(scope)

    arguments = {each: containers[each].data for each in given if each not in program.streams}
    for each, dtype in program.symbols.items():
        if each not in program.variables or each in program.initialized_by_caller:
            arguments[each] = Scalar(dtype, transient=False)
    parameters = {each: Parameter(each) for each in fixed}
    prologue = tuple(nodes.Check(_is_in_range(program, each), nodes.SYMBOL_RANGE) for each in fixed)
    body = _with_variables(program, (*allocations, *body))
    sdfg = SDFG(name, arguments, parameters, body, prologue, names=program.names, streams=program.streams)
    validate(sdfg)
    return sdfg


def _is_in_range(program: Program, name: str) -> Expr:
    """The condition that a symbol is within the bounds that the graph was built for."""
    low, high = program.bounds[name]
    return all_of(at_most(low, symbol(name)), at_most(symbol(name), high))


def _program(
    containers: Mapping[str, Container], declared: Mapping[str, DType], states: Sequence[State], links: Sequence[Link]
) -> Program:
    """The shared state of the build. A symbol in a shape is declared by that, unless a map or an edge defines it."""
    assigned = dict.fromkeys(name for link in links for name in link.assignments)
    entries = (vertex for state in states for vertex in state.vertices if isinstance(vertex, MapEntry))
    parameters = {name for entry in entries for name in entry.ranges}
    symbols = dict(declared)
    for container in containers.values():
        for name in sorted(container.data.symbols - containers.keys()):
            if container.is_global or name not in parameters.union(assigned):
                symbols.setdefault(name, INT64)
    program = Program(Names([*containers, *symbols]), dict(containers), symbols)
    for name in assigned:
        program.variables[name] = Read(symbols.get(name, INT64), Memlet.element(program.names.fresh(f"{name}.value")))
    program.streams = {name: each.data for name, each in containers.items() if isinstance(each.data, Stream)}
    return program


def _learn_extents(program: Program, fixed: Sequence[str], given: Mapping[str, tuple[str, Container]]) -> None:
    """Record that the extents of the arguments are not negative. `fixed` are the symbols that no edge assigns."""
    program.bounds |= dict.fromkeys(fixed, (-LARGEST_SYMBOL, LARGEST_SYMBOL))
    for name, (_, container) in given.items():
        with blaming(f"container `{name}`"):
            for other in sorted(container.data.symbols.difference(fixed)):
                raise Fault(f"its size depends on `{other}`, which is not an integer symbol that keeps its value")
        for extent in container.shape if isinstance(container.data, Array) else ():
            program.facts.append(at_most(0, extent))
            if extent.name:
                program.bounds[extent.name] = 0, LARGEST_SYMBOL


def _machine(
    topologies: Mapping[State, Topology], links: Sequence[Link], homes: Mapping[Home, Sequence[str]]
) -> Machine:
    """The state machine, with a step for each state and one for the start."""

    def step(topology: Topology) -> Step:
        def lower(scope: Scope, assigned: frozenset[str]) -> Body:
            for vertex in (each for each in topology.order if isinstance(each, AccessNode)):
                if vertex.name not in scope.program.containers:
                    topology.fail(vertex, "no container of that name is declared")
            return lower_state(topology, scope, homes, assigned)

        edges = topology.state.edges
        writes = {edge.memlet.data or "" for edge in edges if not isinstance(edge.source, (AccessNode, MapEntry))}
        writes |= {edge.target.name for edge in edges if isinstance(edge.target, AccessNode)}
        return Step(topology.state.name, lower if topology.order else None, frozenset(writes))

    steps, start = {state: step(topology) for state, topology in topologies.items()}, Step("start")
    transitions = {start: [Transition(first, None, {}) for first in list(steps.values())[:1]]}
    transitions |= {each: [] for each in steps.values()}
    for source, target, condition, assignments, line in links:
        transitions[steps[source]].append(Transition(steps[target], condition, assignments, line))
    graph = networkx.DiGraph({source: [each.target for each in outgoing] for source, outgoing in transitions.items()})
    reached = networkx.descendants(graph, start)
    for state in (state for state, own in steps.items() if own not in reached):
        raise InvalidSDFG(f"{state}: no edge leads to it from the start, {next(iter(steps))}")
    return Machine(start, transitions)


def _with_variables(program: Program, body: Body) -> Body:
    """The body, after the first value of each variable.

    A variable that only counted a loop is dropped, since its stores would keep the loop in order.
    """
    read = nodes.State(body).reads
    unread = {variable.memlet.container for variable in program.variables.values()} - read

    def keep(node: nodes.Node) -> Iterable[nodes.Node]:
        return () if isinstance(node, nodes.Tasklet) and node.output.container in unread else (node,)

    def first_value(name: str, variable: Read) -> nodes.Tasklet:
        is_given = name in program.initialized_by_caller
        value = Read(variable.dtype, Memlet.element(name)) if is_given else constant(0, variable.dtype)
        return nodes.Tasklet(variable.memlet, value)

    return rewrite_nodes((*(first_value(*pair) for pair in program.variables.items()), *body), keep)
