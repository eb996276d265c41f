"""Lambda lifting: makes each traced subroutine an SDFG, with an argument for all that it uses from around it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, rewrite_nodes, substitute
from sdfgjit.ir.data import Data, Object, Reference, Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, index_value
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, NestedSDFG, Node
from sdfgjit.ir.sdfg import SDFG, Parameter


class Subroutine(NamedTuple):
    """The traced body of a function of the SDFG, with the containers that hold its parameters."""

    parameters: tuple[tuple[str, Data], ...]
    # The name by which the trace knows each array among them.
    references: Mapping[str, str]
    draft: Draft
    # What was defined before this may be used in the body.
    mark: int = 0


def with_functions(b: Builder, sdfg: SDFG, subroutines: Mapping[str, Subroutine]) -> SDFG:
    """The SDFG, with a function for each subroutine that it can reach."""
    functions: dict[str, SDFG] = {}
    pending = _callees(sdfg.body)
    while pending:
        if (name := pending.pop()) not in functions:
            body = substitute(subroutines[name].draft.finished(), b.facts.equalities)
            functions[name] = SDFG(name, dict(subroutines[name].parameters), {}, body, names=sdfg.names)
            pending += _callees(body)
    if b.changing_state:
        sdfg = _with_state_handed_on(b, sdfg, functions, subroutines)
    # Nothing outside the program sees a store to a native container, so the call can still be run again.
    hidden = {name for name, (data, _) in b.changing_state.items() if isinstance(data, Reference)}
    # By itself, a function takes an array of another that it stores to for a scalar of its own.
    declared = [pair for function in (*functions.values(), sdfg) for pair in function.data.items()]
    data = dict(sorted(declared, key=lambda pair: not isinstance(pair[1], Scalar)))
    free = _free_names(functions, data)

    def completed(function: SDFG, writers: Iterable[str]) -> SDFG:
        def complete(node: Node) -> Iterable[Node]:
            if isinstance(node, NestedSDFG):
                containers, symbols = free[node.callee]
                more = *(_whole(name, data[name]) for name in containers), *map(index_value, map(symbol, symbols))
                node = replace(node, arguments=(*node.arguments, *more), writes_arguments=node.callee in writers)
            return (node,)

        return function.with_body(rewrite_nodes(function.body, complete))

    for name, function in functions.items():
        containers, symbols = free[name]
        parameters = {each: Parameter(b.names.fresh(each)) for each in symbols}
        arguments = {**function.arguments, **{each: data[each] for each in containers}}
        arguments |= {parameter.argument: Scalar(INT64) for parameter in parameters.values()}
        arguments = {each: replace(x, transient=each in hidden) for each, x in arguments.items()}
        overlapping = _overlapping(b, arguments, subroutines[name].references)
        functions[name] = replace(function, arguments=arguments, parameters=parameters, overlapping=overlapping)
    written = {name: Aliases(each).written_arguments(completed(each, ()).body) for name, each in functions.items()}
    writers = {name for name in functions if written[name] - hidden}
    callees = {name: set(_callees(function.body)) for name, function in functions.items()}
    while callers := {name for name in functions.keys() - writers if not writers.isdisjoint(callees[name])}:
        writers |= callers
    return replace(completed(sdfg, writers), functions={name: completed(f, writers) for name, f in functions.items()})


def _with_state_handed_on(
    b: Builder, sdfg: SDFG, functions: dict[str, SDFG], subroutines: Mapping[str, Subroutine]
) -> SDFG:
    """The SDFG, where each function takes and returns the state of the outer containers that it changes."""
    changed = {}
    for name, function in functions.items():
        bound = {node.container for node in find(nodes.Bind, function.body)}
        stored = {node.output.container for node in find(nodes.Tasklet, function.body) if not node.output.subset}
        changed[name] = b.changing_state.keys() & (bound | stored)
    for _ in functions:
        for name, function in functions.items():
            reached = changed[name].union(*(changed[callee] for callee in _callees(function.body)))
            changed[name] = {each for each in reached if b.changing_state[each][1] <= subroutines[name].mark}
    state = {name: [(each, b.changing_state[each][0]) for each in sorted(names)] for name, names in changed.items()}

    def passed(name: str) -> list[Expr | Memlet]:
        return [_whole(*pair) for pair in state.get(name, ())]

    def received(name: str) -> tuple[dict[str, Data], list[Node]]:
        """New containers for a function's state, and the nodes that take it from them."""
        given: dict[str, Data] = {}
        taking: list[Node] = []
        for own, data in state[name]:
            source = Memlet.element(b.names.fresh("state"))
            if isinstance(data, Reference):
                given[source.container] = Reference(data.dtype)
                b.changing_state[source.container] = b.changing_state[own]
                taking.append(nodes.Bind(own, data, source))
            else:
                given[source.container] = data
                taking.append(nodes.Tasklet(Memlet.element(own), Read(data.dtype, source)))
        return given, taking

    def rewritten(name: str, body: Body) -> Body:
        def hand_on(node: Node) -> Iterable[Node]:
            if isinstance(node, NestedSDFG):
                given, taking = received(node.callee)
                arguments, results = (*node.arguments, *passed(node.callee)), (*node.results, *given.items())
                return replace(node, arguments=arguments, results=results), *taking
            return (replace(node, values=(*node.values, *passed(name))) if isinstance(node, nodes.Return) else node,)

        return rewrite_nodes(body, hand_on)

    for name, function in functions.items():
        given, opening = received(name)
        body = (*opening, *rewritten(name, function.body))
        functions[name] = SDFG(name, {**function.arguments, **given}, {}, body, names=sdfg.names)
    return sdfg.with_body(rewritten("", sdfg.body))


def _callees(body: Body) -> list[str]:
    return [node.callee for node in find(NestedSDFG, body)]


def _free_names(functions: Mapping[str, SDFG], data: Mapping[str, Data]) -> dict[str, tuple[list[str], list[str]]]:
    """The containers and the symbols that each function, or any that it calls, takes from around it."""
    found: dict[str, tuple[list[str], list[str]]] = {name: ([], []) for name in functions}
    earlier = None
    while found != earlier:
        earlier = dict(found)
        for name, function in reversed(list(functions.items())):  # Callees mostly come first.
            inherited = [found[callee] for callee in _callees(function.body)]
            used = {each for node in function.body for each in node.reads | node.writes}
            own = {each for each, descriptor in function.data.items() if descriptor == data[each]}
            taken = used.union(*(each for each, _ in inherited)) - own
            containers = {each for each in taken if each != nodes.PYTHON and not each.startswith(nodes.STATE_PREFIX)}
            symbols = {each for node in function.body for each in node.symbols}
            symbols = symbols.union(*(each for _, each in inherited), *(data[each].symbols for each in containers))
            found[name] = sorted(containers), sorted(symbols.difference(*(node.defines for node in function.body)))
    return found


def _whole(name: str, data: Data) -> Expr | Memlet:
    """The argument that passes a whole container."""
    return Read(data.dtype, Memlet.element(name)) if isinstance(data, Scalar) else Memlet.whole(name, data.shape)


def _overlapping(b: Builder, arguments: Mapping[str, Data], known_as: Mapping[str, str]) -> tuple[frozenset[str], ...]:
    """The pairs of array arguments that may share memory. `known_as` has the names that the trace gave some."""

    def reaches(one: str, other: str) -> bool:
        return known_as.get(other, other) in b.aliases.sharing(known_as.get(one, one))

    arrays = [name for name, data in arguments.items() if not isinstance(data, (Scalar, Object))]
    return tuple(frozenset(pair) for pair in combinations(arrays, 2) if reaches(*pair) or reaches(*pair[::-1]))
