"""Estimates whether a loop loses more by its callbacks than it gains by being compiled. Times are in microseconds."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sdfgjit import errors
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import perfect_nest, walk
from sdfgjit.ir.expr import Operation
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.objects.shortcuts import ObjectOperation
from sdfgjit.ir.runtime_calls import RuntimeCall

# What a callback costs beyond the work that it does.
QUICK, CHECKED, ARBITRARY = 0.3, 1.5, 4.0
# The name of a callback that stands for a run of calls lists them all.
NAME_SEPARATOR = "; "
# What Python takes for a step that is compiled.
_ARITHMETIC, _ELEMENT, _ARRAY_OPERATION = 0.03, 0.1, 1.0
# The likely trips of an inner loop with callbacks, and of one without.
_INNER_TRIPS, _NATIVE_TRIPS = 4, 16
_LOOP_KEYWORD = re.compile(r"\b(for|while)\b")
_OUR_FOLDER = os.path.dirname(errors.__file__) + os.sep
# A lone callback is usually real work, which outweighs all of this.
_LEAST_CALLBACKS = 2
_LEAST_OVERHEAD = 1.0
_LEAST_STATEMENTS = 3
# A loop of fewer trips loses too little to matter.
_FEW_TRIPS = 100
# The callbacks that do not go through Python for the user's code.
_NATIVE = RuntimeCall, ObjectOperation


class Cost(NamedTuple):
    """What is known of a callback's cost."""

    overhead: float
    # For a whole statement that gives arrays: the operations that are written in it.
    operations: int = 0


def costly_callbacks(loop: nodes.Body, costs: Mapping[Callable[..., Any], Cost]) -> list[str]:
    """The names of the callbacks outside its branches, if the loop is better left to Python."""
    found = [(name, costs[node.function], times) for node, times in _unconditional(loop, 1) for name in _names(node)]
    names = [name for name, _, _ in found if name]
    if len(names) < _LEAST_CALLBACKS or all(cost.overhead == QUICK for _, cost, _ in found):
        return []
    overhead = sum(cost.overhead * times for _, cost, times in found)
    is_costly = overhead > _INNER_TRIPS * _LEAST_OVERHEAD + _saving(loop)
    statements = [cost.operations for _, cost, _ in found if cost.operations]
    return list(dict.fromkeys(names)) if is_costly or _is_mostly_python(loop, statements) else []


def callbacks_of_a_thin_loop(loop: nodes.Body, costs: Mapping[Callable[..., Any], Cost]) -> list[str]:
    """The names of the callbacks outside its branches, if they are all quick, and yet cost more than the loop saves.

    Such a loop of scalar steps would take up to three times as long compiled.
    """
    inside = list(walk(loop))
    callbacks = [node for node in inside if isinstance(node, nodes.Callback) and calls_python(node)]
    if any(costs[node.function].overhead > CHECKED for node in callbacks) or any(map(_ends_at_a_callback, inside)):
        return []
    loops = [node for node in inside if isinstance(node, (nodes.Loop, nodes.While))]
    if all(map(_has_few_trips, loops)):
        return []
    found = [(name, times) for node, times in _unconditional(loop, 1) for name in _names(node) if name]
    is_thin = QUICK * sum(times for _, times in found) > _saving(loop)
    return list(dict.fromkeys(name for name, _ in found)) if is_thin else []


def _has_few_trips(loop: nodes.Node) -> bool:
    return isinstance(loop, nodes.Loop) and loop.extent.is_constant and loop.extent.offset < _FEW_TRIPS


def _ends_at_a_callback(node: nodes.Node) -> bool:
    """Whether a body of the node leaves after a callback. What follows may be any work that is not yet traced."""
    return any(body and isinstance(body[-1], nodes.Return) and any(map(calls_python, body)) for body in node.bodies)


def net_saving(body: nodes.Body) -> float:
    """The most that a body without loops saves by being compiled, less its callbacks. It is infinite for any other."""
    if any(node.contains(nodes.Counted, nodes.While) for node in body):
        return math.inf
    return _saving(body) - QUICK * sum(1 for _ in _unconditional(body, 1))


def savings_by_callback(body: nodes.Body) -> Iterator[tuple[nodes.Callback, float]]:
    """Each of the user's callbacks, with its share of what the scalar steps of its loop save in one trip."""
    callbacks, saving, pending = [], 0.0, list(body)
    while pending:
        match node := pending.pop():
            case nodes.Loop() | nodes.While():
                yield from savings_by_callback(node.body)
                if is_native_loop(node):
                    steps = (each for each in walk(node.body) if isinstance(each, nodes.Tasklet))
                    saving += _NATIVE_TRIPS * _saving(tuple(steps))
            case ObjectOperation():  # It calls back only when its shortcut misses.
                saving += _ARITHMETIC
                yield node, 0.0
            case nodes.Callback() if calls_python(node):
                callbacks.append(node)
            case nodes.Tasklet():
                saving += _saving((node,))
            case _ if not isinstance(node, nodes.Map):
                pending += node.children
    for callback in callbacks:
        yield callback, saving / len(callbacks)


def calls_python(node: nodes.Node) -> bool:
    """Whether the node has Python run some of the user's code every time."""
    return isinstance(node, nodes.Callback) and not isinstance(node, _NATIVE)


def is_native_loop(node: nodes.Node) -> bool:
    """Whether the node is a loop that the user has written, unlike a hash table's probing, and has no callback."""
    if not (isinstance(node, (nodes.Loop, nodes.While)) and node.line) or node.line.file.startswith(_OUR_FOLDER):
        return False
    return bool(_LOOP_KEYWORD.search(node.line.text)) and not any(map(calls_python, walk(node.body)))


def _is_mostly_python(loop: nodes.Body, statements: list[int]) -> bool:
    """Whether statements that run in Python, with these counts of operations, do most of the loop's array work.

    Compiling the rest could gain little even on large arrays, and every array that crosses has to be watched.
    """
    inside = list(walk(loop))
    if len(statements) < _LEAST_STATEMENTS or any(isinstance(node, nodes.NestedSDFG) for node in inside):
        return False
    if sum(isinstance(node, (nodes.Loop, nodes.While)) for node in inside) > 1:
        return False
    in_maps = {id(part): part for node in inside if isinstance(node, nodes.Map) for part in walk(node.body)}
    values = (node.value for node in in_maps.values() if isinstance(node, nodes.Tasklet))
    compiled = sum(isinstance(part, Operation) for value in values for part in value.walk())
    return sum(statements) > compiled + sum(isinstance(node, LibraryCall) for node in inside)


def _names(callback: nodes.Callback) -> list[str]:
    """The calls that a callback stands for. Each counts in full, so that `explain`, which has no runs, agrees."""
    return callback.name.split(NAME_SEPARATOR)


def _unconditional(body: nodes.Body, times: float) -> Iterator[tuple[nodes.Callback, float]]:
    """The callbacks outside the body's branches, each with how often it is likely to run."""
    for node in body:
        if isinstance(node, nodes.Callback) and not isinstance(node, _NATIVE):
            yield node, times
        elif isinstance(node, (nodes.Loop, nodes.While, nodes.Block)):
            yield from _unconditional(node.body, times * (1 if isinstance(node, nodes.Block) else _INNER_TRIPS))
        if any(label.startswith("trip") for label in node.open_labels):  # A `continue` may skip the rest.
            times /= _INNER_TRIPS


def _saving(body: nodes.Body) -> float:
    """The time that one run of the body saves by being compiled; infinite if it has real work."""
    total = 0.0
    for node in body:
        match node:
            case nodes.Map() if all(n.extent.is_constant for n in walk([node]) if isinstance(n, nodes.Counted)):
                total += _ARRAY_OPERATION * max(1, math.prod(n.extent.offset for n in perfect_nest(node)[0]) / 1000)
            case nodes.Loop() | nodes.While() if any(_unconditional(node.body, 1)):
                total += _INNER_TRIPS * _saving(node.body)
            case nodes.Counted() | nodes.While() | nodes.NestedSDFG() | LibraryCall():
                return math.inf
            case ObjectOperation():
                total += _ARITHMETIC
            case nodes.Tasklet():
                total += _ELEMENT * sum(bool(memlet.subset) for memlet in node.inputs + node.outputs)
                total += _ARITHMETIC * sum(isinstance(part, Operation) for part in node.value.walk())
            case _:
                total += sum(map(_saving, node.bodies))
    return total
