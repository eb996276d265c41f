"""A jitted function as Numba calls it with one set of types: the routes to its code, and the slow path."""

import ctypes
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from sdfgjit.cpu.machine import default_threads
from sdfgjit.dispatch.compiling import compiling
from sdfgjit.dispatch.dispatcher import Dispatcher
from sdfgjit.dispatch.numba import exceptions
from sdfgjit.dispatch.numba.forms import Form, Leaf, filled, scalar_type
from sdfgjit.dispatch.numba.inference import infer_result
from sdfgjit.dispatch.numba.results import outputs_of
from sdfgjit.dispatch.numba.routes import Route
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.core.values import is_number
from sdfgjit.frontend.introspection.classes import stands_for_itself
from sdfgjit.frontend.numba.functions import NumbaFunction
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Object
from sdfgjit.ir.nodes import Return
from sdfgjit.markers import Jitted


class Callee:
    """A jitted function for one set of Numba's argument types.

    `first` holds the address of the first route, or null. The last arguments go by the names in `keywords`.
    """

    def __init__(self, function: Jitted, arguments: Form, keywords: tuple[str, ...]) -> None:
        self.first = ctypes.c_void_p()
        self.arguments = arguments
        call = _with_keywords(function.traced_function, len(arguments) - len(keywords), keywords)
        self.result = infer_result(function, call, arguments, keywords)
        adapter = _adapter(function.py_func.__qualname__, call, self.result)
        self._dispatcher: Dispatcher[..., Any] = Dispatcher(adapter, function.options)
        self._threads = function.options.threads or default_threads()
        self._chain: list[Route] = []
        # Never unloaded, because another thread may be on one of them.
        self._retired: list[Route] = []

    def call_in_python(self, given: tuple[Any, ...]) -> tuple[Any] | None:
        """Serve a call that no route has taken, given the leaves of its arguments.

        Return the result in a tuple, or hold the exception and return None.
        """
        try:
            boxed = iter(given)
            arguments = filled(self.arguments, lambda leaf: _unboxed(leaf, next(boxed)))
            outputs = iter(self._dispatcher(arguments)[::2])
            self._update_routes(arguments)
            return (filled(self.result, lambda _: next(outputs)),)
        except BaseException as error:
            exceptions.hold(error)
            return None

    def _update_routes(self, arguments: tuple[Any, ...]) -> None:
        """Chain a route for each specialization that these arguments may enter, and drop the outdated ones."""
        members = [each for each in self._dispatcher.specializations_for(arguments) if _is_native(each, arguments)]
        if not members and not self._chain:
            return
        with compiling():
            # All routes agree on the globals, and keep their order, so that no link ever points back.
            chain = [route for route in self._chain if route.is_current(arguments)]
            self._retired += [route for route in self._chain if route not in chain]
            chain += [
                Route(member, (self.arguments, self.result), arguments, self._threads)
                for member in members
                if not any(route.member is member for route in chain)
            ]
            self._chain, following = chain, None
            for route in reversed(chain):
                route.next.value, following = following, route.address
            self.first.value = following


def _with_keywords(function: FunctionType, positional: int, keywords: tuple[str, ...]) -> Callable[..., Any]:
    """Return a function that takes all arguments by position, and passes the last ones by these keywords."""

    def call(*given: Any) -> Any:
        return function(*given[:positional], **{name: given[positional + k] for k, name in enumerate(keywords)})

    return call


def _adapter(name: str, call: Callable[..., Any], result: Form) -> Callable[..., Any]:
    """Return the function that is compiled: it takes the arguments as one tuple, and returns the result's outputs."""

    def adapter(given: tuple[Any, ...]) -> Any:
        return outputs_of(call(*given), result)

    adapter.__qualname__ = name
    return adapter


def _unboxed(leaf: Leaf, value: Any) -> Any:
    return scalar_type(leaf)(value) if leaf.rank is None else value


def _is_native(member: Specialization, arguments: tuple[Any, ...]) -> bool:
    """Return whether a route can enter a specialization.

    A route passes only the headers of arrays, and no objects, so the program must not hand anything to Python.
    """
    sdfg = member.trace.sdfg
    if not member.is_native or any(isinstance(data, Object) for data in sdfg.data.values()):
        return False
    if any(isinstance(node, Return) and node.is_for_python for node in walk(sdfg.body)):
        return False
    return all(_is_constant_to_numba(guard.source((arguments,))) for guard in member.trace.guards)


def _is_constant_to_numba(value: Any) -> bool:
    """Return whether Numba's users expect a global with this value to be frozen.

    Other objects, such as lists and instances, are read at each call.
    """
    if isinstance(value, tuple):
        return all(map(_is_constant_to_numba, value))
    is_plain = value is None or is_number(value) or isinstance(value, (str, np.ndarray, FunctionType, NumbaFunction))
    return is_plain or stands_for_itself(value) or stand_in(value) is not None
