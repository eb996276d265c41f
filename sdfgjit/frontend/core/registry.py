"""The registry: one entry for each function, method or attribute that the tracer knows anything about.

An entry holds the lowering, the type rule and the effects. Entries are matched by identity, never by name, and a
function without one may do anything. To add a NumPy function, register its lowering:

    @replaces(np.copyto, behaviour=WRITER)
    def copyto(b: Builder, dst: Value, src: Value) -> None: ...

`behaviour` is needed only if `callbacks/known.py`, which describes functions in bulk, does not list the function.
"""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from types import BuiltinFunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sdfgjit.frontend.core.values import Traced
from sdfgjit.frontend.introspection.libraries import is_genuine

F = TypeVar("F", bound=Callable[..., Any])


class Use(Enum):
    """What Python does with the values that it is handed. That decides whether a copy of a traced list will do."""

    CONSUMED = "they are read, and nothing in them is kept"
    COMPARED = "their identities are compared"
    READ = "they are read, and their members may be kept"
    KEPT = "they may be kept and changed"
    FINAL = "compiled code never sees them again"


class Action(Enum):
    """What a function changes."""

    NOTHING = "nothing, unless it is given an array for its output"
    CONTAINER = "the container that is its first argument"
    OUTPUT = "the elements of the arrays that it is given, a random generator's state, or a stream"
    ANYTHING = "anything; only the type of its result is known"


class Depth(Enum):
    """How far a function looks into its arguments, and so whose hooks it may run."""

    NONE = "it only passes them on"
    TOP = "it measures, indexes or lists containers, and leaves their members alone"
    ALL = "it compares, converts or prints all that is in them"


class Behaviour(NamedTuple):
    """A function's effects and type rule. The effects hold only if no argument has hooks within `depth`."""

    action: Action = Action.NOTHING
    use: Use = Use.CONSUMED
    depth: Depth = Depth.ALL
    # The class of its result, whatever the arguments are; or the class that it usually is.
    certain: type | None = None
    likely: type | None = None
    # The tracer may call it on small samples, to see the type of its result.
    may_try: bool = False


# A function that only computes its result, as most of NumPy's do.
FORMULA = Behaviour(may_try=True)
# A function that stores into an array that it is given.
WRITER = Behaviour(Action.OUTPUT, Use.READ)


class Role(Enum):
    """How a lowering is reached. Its first parameter is the builder, unless this says otherwise."""

    FUNCTION = "by a call"
    METHOD = "by a call on an array, a ufunc, or a traced list or dict, which is its first operand"
    ATTRIBUTE = "by reading an attribute of an array"
    MEMBER = "as a method or property of a library's Python object"
    SPECIAL = "by a call without keywords; it takes the evaluator, the call's node and the arguments"


class Objects(Enum):
    """Which Python objects a lowering accepts among its arguments. A call that has others is a callback."""

    NONE = "none"
    NESTED = "all but an argument that is itself known only at run time, since it looks at the structure of containers"
    ANY = "all"
    CAPTURED = "all, and each reaches it as an `Opaque`"


@dataclass(frozen=True, eq=False)
class Entry(Traced):
    """All that is known of a function. It is a value too, for the function of a lowered method."""

    name: str
    lowering: Callable[..., Any] | None = None
    role: Role = Role.FUNCTION
    # The lowering is NumPy code, which takes no builder and is traced like the user's.
    is_traced: bool = False
    # Without this, the lowering is called once for each type that its arguments may have.
    takes_choices: bool = False
    objects: Objects = Objects.NONE
    behaviour: Behaviour | None = None
    # With constant arguments, the tracer may call the function itself.
    is_foldable: bool = False
    # Its result may be a view of an argument that has a container of its own, as a reshape has.
    rebinds: bool = False
    # The function itself, which is held so that its identity cannot pass to another.
    original: Any = None

    @property
    def writes(self) -> bool:
        """Whether a call stores into an array that it is given, even without `out`."""
        return self.behaviour is not None and self.behaviour.action is Action.OUTPUT


ENTRIES: dict[Hashable, Entry] = {}
_NO_ENTRY = Entry("")


def _key(function: Any) -> Hashable:
    # A built-in class method is a new object each time, but its `==` is as good as identity.
    return function if type(function) is BuiltinFunctionType else id(function)


def entry_of(function: Any) -> Entry:
    """The entry for a function, or for a member as its class holds it. It is blank if nothing is known."""
    return ENTRIES.get(_key(function), _NO_ENTRY)


def lowered_as(role: Role, function: Any) -> Entry | None:
    """The function's entry, if that has a lowering for this role."""
    entry = entry_of(function)
    return entry if entry.lowering and entry.role is role else None


def lowered(role: Role) -> list[Entry]:
    """All the entries that have a lowering for this role."""
    return [entry for entry in ENTRIES.values() if entry.lowering and entry.role is role]


def register(original: Any, **fields: Any) -> None:
    """Set these fields in the entry of a function. What is already known of it stays."""
    key = _key(original)
    if key in ENTRIES:
        earlier = vars(ENTRIES[key])
    else:
        # Our own helpers are written for traced values, so they take whatever they are given.
        is_ours = str(getattr(original, "__module__", "")).partition(".")[0] == "sdfgjit"
        name = getattr(original, "__name__", None) or repr(original)
        earlier = {"name": name, "objects": Objects.ANY if is_ours else Objects.NONE, "original": original}
    ENTRIES[key] = Entry(**(earlier | fields))


def replaces(*originals: Any, **fields: Any) -> Callable[[F], F]:
    """A decorator that registers the lowering of functions, and of the array methods that are given by name.

    The keywords are further fields of `Entry`.
    """

    def decorate(lowering: F) -> F:
        for original in originals:
            if isinstance(original, str):
                member(np.ndarray, original, **fields)(lowering)
            elif is_genuine(original):  # A patch that came before this import must not be taken for the original.
                register(original, lowering=lowering, **fields)
        return lowering

    return decorate


def traces(*originals: Any, **fields: Any) -> Callable[[F], F]:
    """Like `replaces`, for a lowering that is written as NumPy code."""
    return replaces(*originals, is_traced=True, **fields)


def member(kind: type, *names: str, role: Role = Role.METHOD, **fields: Any) -> Callable[[F], F]:
    """A decorator that registers the lowering of these members of a class."""
    fields = {"objects": Objects.ANY, "role": role} | fields

    def decorate(lowering: F) -> F:
        for name in names:
            register(inspect.getattr_static(kind, name), name=f"{kind.__name__}.{name}", lowering=lowering, **fields)
        return lowering

    return decorate


def attribute(name: str) -> Callable[[F], F]:
    """A decorator that registers the lowering of an attribute of arrays and NumPy's scalars."""
    return member(np.ndarray, name, role=Role.ATTRIBUTE)
