"""The host's program: the scheduled SDFG, with a call to the runtime in place of each piece of the device's work."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

from sdfgjit.analysis.accesses import stores_in
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.devices import DeviceCall
from sdfgjit.ir.expr import Expr, Read, index_value
from sdfgjit.ir.index import ONE, Index
from sdfgjit.ir.library import LibraryCall, chosen_routine
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON, Alloc, Body, Callback, Failure, Free, Node, Raise, Return, State
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.rewriter import zero_unset
from sdfgjit_cuda.code.kernels import Source
from sdfgjit_cuda.nodes import CopyIn, Fetch, Graph, Kernel, StreamCall
from sdfgjit_cuda.runtime import operations, staging

_NO_RESULT = Failure(AssertionError, "a function has ended without a result")
# How mpi4py names the methods that take buffers, and those that complete a request.
_BUFFER_METHOD = re.compile(r".*\.[A-Z][a-z_]+")
_WAITING_METHOD = re.compile(r"\b(wait|test)(all|any|some)?$", re.IGNORECASE)


def host_program(sdfg: SDFG, source: Source) -> SDFG:
    """Return the SDFG for the CPU back end. It sees an array on the device as a header that it never reads through."""
    functions = {name: _Lowering(each, source, {}).function() for name, each in sdfg.functions.items()}
    return replace(_Lowering(sdfg, source, source.slots).sdfg(), functions=functions)


class _Lowering:
    """The lowering of one SDFG. `slots` are those of its slots that lie in the call's state."""

    def __init__(self, sdfg: SDFG, source: Source, slots: Mapping[str, int]) -> None:
        self._sdfg, self._source, self._slots = sdfg, source, slots
        self._positions = {kernel: position for position, kernel in enumerate(source.entries)}
        self._aliases = Aliases(sdfg)
        self._written = {store.memlet.container for store in stores_in(sdfg.body)} - {PYTHON}
        # The arguments and allocations that compiled code, rather than Python, stores to.
        compiled = (node for node in walk(sdfg.body) if not isinstance(node, Callback))
        self._stored = set[str]().union(*map(self._stored_roots, compiled))

    def sdfg(self) -> SDFG:
        body = self._body(self._sdfg.body)
        return self._sdfg.with_body((*zero_unset(self._sdfg, State(body).reads), *body))

    def function(self) -> SDFG:
        """Return a lowered function. The host runs on past a kernel that fails, and must then give no results."""
        lowered = self.sdfg()
        has_results = any(isinstance(node, Return) and node.values for node in walk(lowered.body))
        return lowered.with_body((*lowered.body, Raise(_NO_RESULT))) if has_results else lowered

    def _stored_roots(self, node: Node) -> set[str]:
        """Return the arguments and allocations that a node stores to, other than its own results."""
        names = {each.container for each in node.outputs} & self._written
        return {root for name in names - set(dict(getattr(node, "results", ()))) for root in self._aliases.roots(name)}

    def _body(self, body: Body) -> Body:
        return tuple(new for node in body for new in self._node(node))

    def _node(self, node: Node) -> Iterable[Node]:
        """Yield what the host runs for a node. The device's own nodes become calls of the runtime."""
        match node:
            case Kernel():
                entry = self._source.entries[node]
                launch = operations.Launch(self._positions[node], node.lanes is not ONE, node.raises)
                yield _call(node, launch, (node.groups, node.lanes, *entry.arguments), stores=entry.stores)
            case Alloc() | Free() if node.container in self._slots:
                pass
            case Alloc():
                allocate = partial(operations.allocate, node.data.dtype, node.data.order)
                yield _call(node, allocate, node.data.shape, {node.container: node.data})
            case Fetch(value=Read(memlet=memlet, dtype=dtype)):
                result = {node.output.container: Scalar(dtype)}
                if memlet.container in self._slots:
                    yield _call(node, partial(operations.fetch_slot, dtype, self._slots[memlet.container]), (), result)
                else:
                    yield _call(node, partial(operations.fetch_element, dtype), (memlet,), result)
            case CopyIn(argument=Memlet(container=name)):
                position = list(self._sdfg.arguments).index(name)
                yield _call(node, partial(operations.copy_in, position, name in self._stored, node.is_overwritten), ())
            case Graph():
                yield _call(node, operations.begin_graph, ())
                yield from self._body(node.body)
                yield _call(node, operations.end_graph, (node.replays,))
            case LibraryCall():
                yield self._routine(node)
            case RuntimeCall():
                yield self._runtime_call(node)
            case Callback():
                yield replace(node, function=self._wrapped(node))
            case _:
                yield node.with_bodies(self._body)

    def _routine(self, node: LibraryCall) -> Node:
        """Return the call of cuBLAS or cuSOLVER."""
        call = chosen_routine(node, self._sdfg.data)
        name, arguments = call.function.name, call.arguments
        # A letter is fixed now. Of the other arguments, the runtime needs to know which are arrays.
        kinds = tuple(each if isinstance(each, str) else isinstance(each, Memlet) for each in arguments)
        values = [each for each in arguments if not isinstance(each, str)]
        return _call(node, partial(operations.call_routine, name, kinds), values, stores=node.outputs)

    def _runtime_call(self, node: RuntimeCall) -> Node:
        """Return a call such as MPI's, with its arrays staged through the host unless it takes the device's own."""
        arrays = self._arrays(node)
        # One that has no visible effect makes an object from its arrays' layouts, for which headers will do.
        if node.is_confined and not (arrays and node.is_visible):
            return node
        written = tuple(k for k in arrays if node.arguments[k] in node.stores)
        if isinstance(node, StreamCall):
            return replace(node, function=partial(operations.call_on_stream, node.function, arrays, written))
        through_python = RuntimeCall(**{field.name: getattr(node, field.name) for field in fields(RuntimeCall)})
        return replace(through_python, function=staging.Staged(node.function, node.label, arrays, written))

    def _arrays(self, node: Callback) -> tuple[int, ...]:
        """Return the positions of a callback's arguments that are arrays."""
        memlets = ((position, each) for position, each in enumerate(node.arguments) if isinstance(each, Memlet))
        return tuple(position for position, each in memlets if self._sdfg.data[each.container].is_array)

    def _wrapped(self, node: Callback) -> Callable[..., Any]:
        """Return a user's callback in a wrapper that waits for the device, and converts the arrays."""
        arrays = self._arrays(node)
        array_results = ((position, name) for position, (name, data) in enumerate(node.results) if data.is_array)
        results = tuple((k, not self._stored.isdisjoint(self._aliases.roots(name))) for k, name in array_results)
        traits = node.is_visible, node.is_confined, node.is_library, _WAITING_METHOD.search(node.name) is not None
        plain = operations.Python(node.function, arrays, results, *traits)
        if node.name.endswith((".Free", ".free")):
            return partial(staging.call_freeing, plain)
        if not (arrays and _BUFFER_METHOD.fullmatch(node.name)):
            return plain
        written = () if node.name.lower().endswith("send") else arrays
        return staging.StagedMethod(replace(plain, arrays=(), is_confined=True), node.name, arrays, written, plain)


def _call(
    node: Node,
    function: Callable[..., Any],
    arguments: Iterable[Index | Expr | Memlet],
    results: Mapping[str, Data] | None = None,
    stores: tuple[Memlet, ...] = (),
) -> DeviceCall:
    """Return the call of one of the runtime's `operations` that stands for a node."""
    values = tuple(index_value(each) if isinstance(each, Index) else each for each in arguments)
    made = tuple((results or {}).items())
    return DeviceCall(values, made, frozenset(), "", function, False, True, stores, line=node.line)
