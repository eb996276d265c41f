"""The base class of library nodes that are defined outside the compiler."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from sdfgjit.errors import Fault, UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue
from sdfgjit.markers import Frozen
from sdfgjit.ops.extension import DEFINITIONS, Extension, definition_name

F = TypeVar("F", bound=Callable[..., Any])

# A trace knows a node by a short string, which it treats as a constant and compares at each call.
_by_token: dict[str, LibraryNode] = {}


class Operand(NamedTuple):
    """What an expansion that builds a graph is told of an input or output."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


class Expansion(NamedTuple):
    function: Callable[..., Any]
    target: str | None
    builds: bool


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Definition(type):
    def __init__(cls, *arguments: Any) -> None:
        super().__init__(*arguments)
        dataclass(frozen=True)(cls)  # type: ignore[arg-type]
        cls._expansions: dict[str, Expansion] = {}
        DEFINITIONS[definition_name(cls)] = cls

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        node = super().__call__(*arguments, **keywords)
        for name, value in node.attributes.items():
            object.__setattr__(node, name, _attribute(value, f"{cls.__name__}.{name}"))
        token = hashlib.sha1(f"{id(cls)} {node.attributes}".encode()).hexdigest()
        object.__setattr__(node, "_token", token)
        _by_token.setdefault(token, node)
        return node


def _attribute(value: Any, name: str) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(_attribute(member, name) for member in value)
    if isinstance(value, type) and issubclass(value, (np.generic, bool, int, float, complex)):
        return np.dtype(value)
    if isinstance(value, (np.number, np.bool_)):
        return value.item()
    if value is None or isinstance(value, (bool, int, float, complex, str, np.dtype)):
        return value
    raise TypeError(f"{name} must be a number, string, dtype or None, or a tuple of these, not {value!r}")


class LibraryNode(Frozen, metaclass=_Definition):
    """A whole operation, which a graph holds as one node until it is expanded. A subclass is a frozen dataclass.

    Its methods and expansions take the operands as arrays: first the `inputs`, then the `outputs`.
    """

    inputs: ClassVar[tuple[str, ...]] = ()
    outputs: ClassVar[tuple[str, ...]] = ()
    _token: ClassVar[str]
    _preparations: ClassVar[tuple[Any, ...]] = ()

    implementation: str | None = field(default=None, kw_only=True)

    def validate(self, *operands: Any) -> None:
        """Raise if the operands do not fit. It is traced, so a check on sizes costs nothing once it is proved."""

    def allocate(self, *inputs: Any) -> Any:
        """The output, or a tuple of them, for a call that passes none."""
        raise TypeError("this library node has no `allocate` method, so pass its outputs after its inputs")

    def cost(self, *shapes: Any) -> Any:
        """The number of floating-point operations, from the operands' symbolic shapes."""
        return 0

    @classmethod
    def expansion(cls, name: str, target: str | None = None, builds: bool = False) -> Callable[[F], F]:
        """Register `function(node, *operands)`: NumPy code that stores the outputs.

        If it `builds`, it gets each operand's shape and dtype, and returns an SDFG with an array for each connector.
        """

        def register(function: F) -> F:
            cls._expansions[name] = Expansion(function, target, builds)
            return function

        return register

    @classmethod
    def before_expansion(cls, *transformations: Any) -> None:
        """Have the optimizer apply these instances of `Transformation`, in order, to any SDFG with such a node."""
        cls._preparations += transformations

    def untraced(self, method: str, *constants: Any) -> Any:
        """The result of a method, which runs as plain Python even while tracing. It takes and gives constants."""
        return _untraced(self._token, method, constants)

    @property
    def attributes(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __call__(self, *operands: Any) -> Any:
        """Run the node, in Python or in a jitted function. Gives the output, or a tuple of them."""
        count, total = _operand_counts(self._token)
        given = tuple([np.asarray(each) for each in operands])
        if len(given) == count < total:
            made = self.allocate(*given)
            given = given + (made if isinstance(made, tuple) else (made,))
        if len(given) != total:
            raise TypeError("a library node takes all its inputs, and then either all its outputs or none")
        self.run(*given)
        return given[-1] if total == count + 1 else given[count:]

    def run(self, *operands: Any) -> None:
        """Validate the arrays and store the outputs. A subclass with a `__call__` of its own ends in this."""
        self.validate(*operands)
        _run(self._token, operands)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.attributes), ()


def choose_expansion(node: LibraryNode, *targets: str) -> tuple[str, Expansion]:
    """The one that `implementation` names; else the first for one of the targets; else the first for any."""
    target = targets[-1]
    known: dict[str, Expansion] = {}
    for kind in type(node).__mro__:
        known |= {name: each for name, each in vars(kind).get("_expansions", {}).items() if name not in known}
    usable = {name: each for wanted in (*targets, None) for name, each in known.items() if each.target == wanted}
    name = node.implementation or next(iter(usable), "")
    if name not in usable:
        named = f" named {name!r}" * bool(name)
        raise Fault(f"it has no expansion{named} for the target {target!r}" + f", only {list(usable)}" * bool(usable))
    return name, usable[name]


def _operand_counts(token: str) -> tuple[int, int]:
    node = _by_token[token]
    return len(node.inputs), len(node.inputs) + len(node.outputs)


def _untraced(token: str, method: str, constants: tuple[Any, ...]) -> Any:
    return getattr(_by_token[token], method)(*constants)


@replaces(_untraced)
def _untraced_while_tracing(b: Builder, token: str, method: str, constants: tuple[Any, ...]) -> Any:
    with b.running_python():
        return _untraced(token, method, constants)


def _run(token: str, operands: tuple[Any, ...]) -> None:
    node = _by_token[token]
    _, expansion = choose_expansion(node, "python", "cpu")
    if not expansion.builds:
        expansion.function(node, *operands)
        return
    sdfg = expansion.function(node, *(Operand(each.shape, each.dtype) for each in operands))
    named = dict(zip((*node.inputs, *node.outputs), operands, strict=True))
    dense = {name: named[name].copy().reshape([n.offset for n in sdfg.arguments[name].shape]) for name in named}
    sdfg.compile()(**dense)
    for name in node.outputs:
        named[name][...] = dense[name].reshape(named[name].shape)


@replaces(_operand_counts)
def _traced_operand_counts(b: Builder, token: str) -> tuple[int, int]:
    return _operand_counts(token)


@replaces(_run)
def _traced_run(b: Builder, token: str, operands: tuple[ArrayValue, ...]) -> None:
    node = _by_token[token]
    count = len(node.inputs)
    arrays.store_pending(b)
    for output in operands[count:]:
        if output.part:
            raise UnsupportedError("a library node that stores to one part of a complex array", "pass a real array")
        arrays.prepare_write(b, output)
    b.emit(Extension(node, tuple(arrays.in_memory(b, each, each.dtype).stored[0] for each in operands)))
