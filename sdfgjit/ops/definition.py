"""`LibraryNode`, the one way to define a library operation, and the nodes of the IR that apply one."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from sdfgjit.errors import Fault
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.library import LibraryCall, ValueOf, ViewOf
from sdfgjit.ir.memlet import Memlet
from sdfgjit.markers import Frozen

F = TypeVar("F", bound=Callable[..., Any])
N = TypeVar("N", bound="type[LibraryNode]")

# Every subclass of `LibraryNode`, by the name that saved files know it by.
DEFINITIONS: dict[str, type[LibraryNode]] = {}
# Every instance, by its token: a short string that a trace treats as a constant, and compares at each call.
BY_TOKEN: dict[str, LibraryNode] = {}


class Operand(NamedTuple):
    """What an expansion that builds a graph is told of an input or output."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


class Expansion(NamedTuple):
    """One way to compute a library node, as `LibraryNode.expansion` registers it."""

    function: Callable[..., Any]
    target: str | None
    builds: bool


def definition_name(kind: type) -> str:
    """The name of a library node's class in saved files."""
    return f"{kind.__module__}.{kind.__qualname__}"


def exported(kind: N) -> N:
    """Mark a class as one of `sdfgjit.nodes`, which is where saved files and pickles look for it."""
    del DEFINITIONS[definition_name(kind)]
    kind.__module__ = "sdfgjit.nodes"
    DEFINITIONS[definition_name(kind)] = kind
    return kind


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _NodeClass(type):
    """The metaclass that makes each library node a frozen dataclass, and registers it and its instances."""

    def __init__(cls, *arguments: Any) -> None:
        super().__init__(*arguments)
        dataclass(frozen=True)(cls)  # type: ignore[arg-type]
        cls._expansions: dict[str, Expansion] = {}
        DEFINITIONS[definition_name(cls)] = cls  # type: ignore[assignment]

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        node = super().__call__(*arguments, **keywords)
        for name, value in node.attributes.items():
            object.__setattr__(node, name, _plain_attribute(value, f"{cls.__name__}.{name}"))
        token = hashlib.sha1(f"{id(cls)} {node.attributes}".encode()).hexdigest()
        object.__setattr__(node, "_token", token)
        BY_TOKEN.setdefault(token, node)
        return node


def _plain_attribute(value: Any, name: str) -> Any:
    """The value in the one form that can be compared, hashed and saved."""
    if isinstance(value, (tuple, list)):
        return tuple(_plain_attribute(member, name) for member in value)
    if isinstance(value, type) and issubclass(value, (np.generic, bool, int, float, complex)):
        return np.dtype(value)
    if isinstance(value, (np.number, np.bool_)):
        return value.item()
    if value is None or isinstance(value, (bool, int, float, complex, str, np.dtype)):
        return value
    raise TypeError(f"{name} must be a number, string, dtype or None, or a tuple of these, not {value!r}")


class LibraryNode(Frozen, metaclass=_NodeClass):
    """The definition of a whole operation, which a graph holds as one node until it is expanded.

    A subclass is a frozen dataclass. It states the operation's

    - effects: it reads the operands named in `inputs`, and reads and writes those in `outputs`;
    - types, in `validate` and `allocate`;
    - `cost`;
    - expansions, by target. The one that plain Python runs is its reference meaning.

    Its methods and expansions take the operands as arrays: first the inputs, then the outputs.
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
        return call_method(self._token, method, constants)

    @property
    def attributes(self) -> dict[str, Any]:
        """The dataclass's fields, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __call__(self, *operands: Any) -> Any:
        """Run the node, in Python or in a jitted function. Returns the output, or a tuple of them."""
        count, total = self.untraced("_operand_counts")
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
        apply(self._token, operands)

    def _operand_counts(self) -> tuple[int, int]:
        """The number of inputs, and of all operands."""
        return len(self.inputs), len(self.inputs) + len(self.outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.attributes), ()


def choose_expansion(node: LibraryNode, *targets: str) -> Expansion:
    """The expansion that `implementation` names; else the first for one of the targets; else the first for any."""
    known: dict[str, Expansion] = {}
    for kind in type(node).__mro__:
        for name, expansion in vars(kind).get("_expansions", {}).items():
            known.setdefault(name, expansion)
    usable = {name: each for wanted in (*targets, None) for name, each in known.items() if each.target == wanted}
    name = node.implementation or next(iter(usable), "")
    if name not in usable:
        named = f" named {name!r}" if name else ""
        others = f", only {list(usable)}" if usable else ""
        raise Fault(f"it has no expansion{named} for the target {targets[-1]!r}{others}")
    return usable[name]


# The tracer follows a node's methods as far as these two functions, which `frontend/numpy/library_calls.py` lowers.


def call_method(token: str, method: str, constants: tuple[Any, ...]) -> Any:
    """The result of a node's method, run as plain Python."""
    return getattr(BY_TOKEN[token], method)(*constants)


def apply(token: str, operands: tuple[Any, ...]) -> None:
    """Store a node's outputs, by its expansion for plain Python."""
    node = BY_TOKEN[token]
    expansion = choose_expansion(node, "python", "cpu")
    if not expansion.builds:
        expansion.function(node, *operands)
        return
    sdfg = expansion.function(node, *(Operand(each.shape, each.dtype) for each in operands))
    named = dict(zip((*node.inputs, *node.outputs), operands, strict=True))
    dense = {name: named[name].copy().reshape([n.offset for n in sdfg.arguments[name].shape]) for name in named}
    sdfg.compile()(**dense)
    for name in node.outputs:
        named[name][...] = dense[name].reshape(named[name].shape)


def require(condition: Any, message: str) -> None:
    """Raise `ValueError` unless the condition holds, for a node's `validate`."""
    if not condition:
        raise ValueError(message)


class Application(LibraryCall):
    """A library node applied to memlets. `operands` has one for each of its inputs, and then of its outputs."""

    definition: Any
    operands: tuple[Memlet, ...]

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return self.operands

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return self.operands[len(self.definition.inputs) :]

    @property
    def named_operands(self) -> dict[str, Memlet]:
        return dict(zip((*self.definition.inputs, *self.definition.outputs), self.operands, strict=True))

    @property
    def title(self) -> str:
        return type(self.definition).__name__

    def flops(self, data: Mapping[str, Data]) -> Index:
        count = as_index(self.definition.cost(*(memlet.shape for memlet in self.operands)))
        return count * {"f": 1, "c": 4}.get(data[self.outputs[0].container].dtype.kind, 0)

    def evaluate(self, view: ViewOf, value: ValueOf) -> None:
        self.definition.run(*map(view, self.operands))


@dataclass(frozen=True, eq=False)
class Extension(Application):
    """A call of a library node as the user made it, with any operands that the node accepts.

    It is replaced by an expansion before the optimizer runs.
    """

    definition: Any
    operands: tuple[Memlet, ...]

    @property
    def caption(self) -> str:
        return f"{self.definition}({', '.join(map(str, self.operands))})"
