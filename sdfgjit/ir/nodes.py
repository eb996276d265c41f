"""The nodes of a structured SDFG. Every scope owns its body, and no node ever changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import cache
from itertools import takewhile
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Array, Data, Reference, Storage
from sdfgjit.ir.expr import Expr, Read
from sdfgjit.ir.index import Index
from sdfgjit.ir.interning import derived
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import Resolution, combined

Body = tuple["Node", ...]
# The container that stands for all the memory that Python can reach. No user's name can equal it.
PYTHON = "#python"
# The start of the name of each container that stands for the state of native functions, such as a random stream.
STATE_PREFIX = "#state."
_SYMBOLIC = Index, Expr, Memlet, Data


class Outcome(Enum):
    """What a failed check means to the caller."""

    RAISE = "raise"
    RERUN = "rerun"  # Python can do what we cannot: run it, unless a store is already visible.
    GUARD = "guard"  # The arguments need another specialization.
    PROPAGATE = "propagate"  # A callback has raised an exception of its own.


@dataclass(frozen=True)
class Failure:
    """What a failed check raises. `message` is a `str.format` template for the run-time `values`."""

    exception: type[BaseException]
    message: str
    values: tuple[Expr, ...] = ()
    outcome: Outcome = Outcome.RAISE


# The failure of a guard that a symbol is small enough for sums of it not to overflow. Every SDFG assumes that.
SYMBOL_RANGE = Failure(AssertionError, "a symbol is too large", (), Outcome.GUARD)
# The failure of a guard that an integer argument is small enough for products of it not to overflow. Only the trace
# relies on that, so an SDFG that inlines it has to keep the test.
SMALL_INTEGER_RANGE = Failure(AssertionError, "an integer is too large", (), Outcome.GUARD)


def literal_template(text: str) -> str:
    """The `str.format` template that gives exactly this text."""
    return text.replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True, eq=False)
class Node:
    """The base class of nodes. Nodes compare by identity, and what is derived from one is cached on it.

    A subclass lists in `BODIES` its fields that hold nested nodes, and in `READS` and `WRITES` those that hold a memlet
    which it reads or writes. `line` is the user's line that the node comes from.
    """

    line: SourceLine | None = field(default=None, kw_only=True)

    BODIES: ClassVar[tuple[str, ...]] = ()
    READS: ClassVar[tuple[str, ...]] = ()
    WRITES: ClassVar[tuple[str, ...]] = ()

    @derived
    def bodies(self) -> tuple[Body, ...]:
        return tuple([getattr(self, name) for name in self.BODIES])

    @derived
    def children(self) -> Body:
        """The nodes that stand directly in its bodies."""
        return sum(self.bodies, ())

    @property
    def caption(self) -> str | None:
        """The line that stands for a node which the printer does not know."""
        return None

    def with_bodies(self, rewrite: Callable[[Body], Iterable[Node]]) -> Self:
        """The node with each of its bodies rewritten, or the same node if none changes."""
        if not self.bodies:
            return self
        new = tuple([tuple(rewrite(body)) for body in self.bodies])
        if new == self.bodies:
            return self
        copy = self._with_fields(zip(self.BODIES, new, strict=True))
        copy.__dict__.update(bodies=new, parts=self.parts)
        return copy

    def _with_fields(self, changed: Iterable[tuple[str, Any]]) -> Self:
        """A copy with other values in some fields. It is like `dataclasses.replace`, but several times quicker."""
        kind: type = type(self)
        copy, state = object.__new__(type(self)), self.__dict__
        copy.__dict__.update([(name, state[name]) for name in _all_fields(kind)])
        copy.__dict__.update(changed)
        return copy

    @derived
    def parts(self) -> tuple[Expr | Index | Memlet | Data, ...]:
        """The node's own symbolic fields, without those of nested nodes."""
        kind: type = type(self)
        return tuple(_parts_in([getattr(self, name) for name in _own_fields(kind)]))

    def with_parts(self, rewrite: Callable[[Any], Any]) -> Self:
        """The node with each of its `parts` rewritten, or the same node if none changes."""
        changed = {}
        kind: type = type(self)
        for name in _own_fields(kind):
            old = getattr(self, name)
            if (new := _rewritten(old, rewrite)) != old:
                changed[name] = new
        return self._with_fields(changed.items()) if changed else self

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        """The memlets that this node itself reads. For a whole scope's, see `analysis.propagation`."""
        loads = [memlet for part in self.parts if isinstance(part, Expr) for memlet in part.reads]
        return tuple(dict.fromkeys([getattr(self, name) for name in self.READS] + loads))

    @derived
    def outputs(self) -> tuple[Memlet, ...]:
        """The memlets that this node itself writes."""
        return tuple([getattr(self, name) for name in self.WRITES])

    @derived
    def reads(self) -> frozenset[str]:
        """The containers read here or in a nested node."""
        return self._gathered("reads", [memlet.container for memlet in self.inputs])

    @derived
    def writes(self) -> frozenset[str]:
        """The containers written, allocated, bound or freed here or in a nested node."""
        return self._gathered("writes", [memlet.container for memlet in self.outputs])

    @derived
    def touches(self) -> frozenset[str]:
        """The containers read or written here or in a nested node."""
        return self.reads | self.writes

    @derived
    def symbols(self) -> frozenset[str]:
        """The symbols used here or in a nested node."""
        return frozenset().union(*[each.symbols for each in (*self.parts, *self.children)])

    @derived
    def defines(self) -> frozenset[str]:
        """The symbols given values here or in a nested node."""
        return self._gathered("defines", [self.symbol] if isinstance(self, (Assign, Counted)) else [])

    @derived
    def kinds(self) -> frozenset[type[Node]]:
        """The classes of this node and of all nested ones."""
        return self._gathered("kinds", [type(self)])

    @derived
    def open_labels(self) -> frozenset[str]:
        """The labels of the enclosing blocks that this may break out of."""
        labels = self._gathered("open_labels", [self.label] if isinstance(self, Break) else [])
        return labels - {self.label} if isinstance(self, Block) else labels

    def contains(self, *kinds: type[Node]) -> bool:
        """Whether this node or a nested one is an instance of one of the kinds."""
        bases: tuple[type, ...] = kinds
        return _has_subclass(self.kinds, bases)

    @derived
    def jumps(self) -> bool:
        """Whether control may leave other than by the end or an exception, if only to visit Python."""
        return bool(self.open_labels) or self.contains(Return, Invocation)

    @derived
    def raises(self) -> bool:
        """Whether this node or a nested one may raise."""
        return self.contains(Check, Raise, Invocation)

    @derived
    def uses_threads(self) -> bool:
        """Whether this node is, or holds, a map on threads."""
        return (isinstance(self, Map) and self.parallel) or any(node.uses_threads for node in self.children)

    def _gathered(self, attribute: str, own: Iterable[Any]) -> frozenset[Any]:
        """The union of the node's own members of a set, and of the set of that name of each node in its bodies."""
        if not self.BODIES:
            return frozenset(own)
        return frozenset(own).union(*map(attrgetter(attribute), self.children))


@cache
def _has_subclass(kinds: frozenset[type], bases: tuple[type, ...]) -> bool:
    return any(issubclass(kind, bases) for kind in kinds)


@cache
def _all_fields(kind: Any) -> list[str]:
    return [each.name for each in fields(kind)]


@cache
def _own_fields(kind: Any) -> list[str]:
    """The names of the fields that may hold a node's `parts`."""
    return [each.name for each in fields(kind) if each.name not in (*kind.BODIES, "line")]


def _parts_in(values: Iterable[Any]) -> list[Any]:
    """The symbolic parts in the values of fields."""
    found = []
    for value in values:
        if isinstance(value, _SYMBOLIC):
            found.append(value)
        elif isinstance(value, (tuple, Failure)):
            found += _parts_in(value if isinstance(value, tuple) else value.values)
    return found


def _rewritten(value: Any, rewrite: Callable[[Any], Any]) -> Any:
    """A field's value with each symbolic part in it rewritten."""
    if isinstance(value, _SYMBOLIC):
        return rewrite(value)
    if isinstance(value, tuple):
        return tuple(_rewritten(member, rewrite) for member in value)
    if isinstance(value, Failure):
        return replace(value, values=_rewritten(value.values, rewrite)) if value.values else value
    return value


# Dataflow


@dataclass(frozen=True, eq=False)
class Tasklet(Node):
    """Stores `value`. With a write-conflict resolution, it combines it with the old one, in any order."""

    output: Memlet
    value: Expr
    wcr: Resolution | None = None

    WRITES = ("output",)

    @property
    def stored(self) -> Expr:
        """The value that the element has afterwards: `value`, or its combination with the old one."""
        return combined(self.wcr, Read(self.value.dtype, self.output), self.value) if self.wcr else self.value


@dataclass(frozen=True, eq=False)
class Check(Node):
    """Fails unless `condition` holds."""

    condition: Expr
    failure: Failure


@dataclass(frozen=True, eq=False)
class Counted(Node):
    """Runs `body` for each value of `symbol` from `start` up to, but without, `stop`."""

    symbol: str
    start: Index
    stop: Index
    body: Body

    BODIES = ("body",)

    @derived
    def extent(self) -> Index:
        return self.stop - self.start

    @property
    def range_symbols(self) -> frozenset[str]:
        """The symbols that `start` and `stop` depend on."""
        return self.start.symbols | self.stop.symbols

    @derived
    def is_nest(self) -> bool:
        """Whether the body holds another map or counted loop."""
        return any(node.contains(Counted) for node in self.body)

    @derived
    def is_innermost(self) -> bool:
        """Whether the body holds no map and no loop of any kind."""
        return not any(node.contains(Counted, While) for node in self.body)


@dataclass(frozen=True, eq=False)
class Map(Counted):
    """A range of iterations that are independent, except through a WCR. Several dimensions are a nest of maps.

    Arrays allocated in the body, and scalars stored there without a WCR, are private to an iteration.
    If iterations fail, the map fails as the lowest of them does, though later ones may have run.
    """

    parallel: bool = False  # Each iteration is a task for the thread pool.


@dataclass(frozen=True, eq=False)
class State(Node):
    """Dataflow nodes in a valid order. A dataflow node that stands directly in a body is a state of its own."""

    body: Body

    BODIES = ("body",)


# Control flow


class Carried(NamedTuple):
    """An array variable that each trip of a loop hands to the next, through a reference without a shape: its carrier.

    bind carrier to first[0]
    loop t in 0:steps:
      bind x to carrier           # `load`
      ...
      bind carrier to new[0]      # `store`
    """

    load: Bind
    store: Bind

    @property
    def reference(self) -> str:
        """The name by which a trip knows the array that it was handed."""
        return self.load.container

    @property
    def carrier(self) -> str:
        return self.store.container

    @property
    def successor(self) -> str:
        """The array that the reference stands for on the next trip."""
        return self.store.source.container


class Repeating:
    """What `Loop` and `While` share: trips that run in order, and may hand arrays on to the next."""

    body: Body

    @derived
    def handovers(self) -> tuple[Bind, ...]:
        """The bindings of carriers directly in the body. Each keeps an array for the next trip, or for later."""
        return tuple(node for node in self.body if isinstance(node, Bind) and not node.data.shape)

    @derived
    def carried(self) -> tuple[Carried, ...]:
        """The loop-carried arrays: those that a trip first takes from a carrier, and later replaces there."""
        stores = {store.container: store for store in self.handovers}
        opening = takewhile(lambda node: isinstance(node, (Assign, Bind, Free)), self.body)
        loads = (node for node in opening if isinstance(node, Bind) and node.source.container in stores)
        pairs = (Carried(load, stores[load.source.container]) for load in loads)
        places = {node: position for position, node in enumerate(self.body)}
        return tuple(pair for pair in pairs if places[pair.load] < places[pair.store])


@dataclass(frozen=True, eq=False)
class Loop(Counted, Repeating):
    """A range of trips that run in order. With `regroup`, its floating-point reductions need not."""

    regroup: bool = False
    # Whether it is one of NumPy's own sums, which a target regroups where keeping the order would cost too much.
    is_sum: bool = False


@dataclass(frozen=True, eq=False)
class While(Node, Repeating):
    """Repeats its body until something leaves it."""

    body: Body

    BODIES = ("body",)


@dataclass(frozen=True, eq=False)
class Branch(Node):
    """Runs `then` if the condition holds, and `otherwise` if not."""

    condition: Expr
    then: Body
    otherwise: Body = ()

    BODIES = ("then", "otherwise")


@dataclass(frozen=True, eq=False)
class Block(Node):
    """What a `Break` leaves: a loop for `break`, a loop's body for `continue`, a helper's body for `return`."""

    label: str
    body: Body

    BODIES = ("body",)


@dataclass(frozen=True, eq=False)
class Break(Node):
    """Jumps to the end of the enclosing `Block` with this label."""

    label: str


@dataclass(frozen=True, eq=False)
class Return(Node):
    """Ends the call. `exit` tells the caller which return statement gave the values."""

    exit: int
    values: tuple[Expr | Memlet, ...]
    is_for_python: bool = False  # Plain Python goes on with the values, so a target must give arrays that it can use.

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return _memlets(self.values)


@dataclass(frozen=True, eq=False)
class Invocation(Node):
    """Runs code that is not in this body, in program order. Any array that is passed to it stays within its reach.

    Each of `results` gets a number, an object, or the first element of an array. Only the `shared` ones may point at
    older memory.
    """

    arguments: tuple[Expr | Memlet, ...]
    results: tuple[tuple[str, Data], ...]
    shared: frozenset[str]

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (*_memlets(self.arguments), Memlet.element(PYTHON))

    @derived
    def outputs(self) -> tuple[Memlet, ...]:
        return (*map(Memlet.element, (*dict(self.results), PYTHON)), *self.written)

    @property
    def written(self) -> tuple[Memlet, ...]:
        """The arguments that compiled code stores to."""
        return ()

    @property
    def lent(self) -> list[str]:
        """The containers that are passed by address."""
        return [argument.container for argument in self.arguments if isinstance(argument, Memlet)]


@dataclass(frozen=True, eq=False)
class Callback(Invocation):
    """Calls a Python function, which returns a tuple with a member for each of `results`."""

    name: str
    function: Callable[..., Any]
    is_visible: bool = True  # Whether running it twice could be told from running it once.
    is_confined: bool = False  # Whether the only arrays that it can reach are those that it is given.
    is_library: bool = field(default=False, kw_only=True)  # Whether it calls a library, which expects NumPy's arrays.


@dataclass(frozen=True, eq=False)
class NestedSDFG(Invocation):
    """Calls an entry of the SDFG's `functions`. A reference that is given a number, here or by a return, is unbound."""

    callee: str
    writes_arguments: bool = True

    @property
    def written(self) -> tuple[Memlet, ...]:
        return tuple(each for each in self.arguments if isinstance(each, Memlet) and self.writes_arguments)


@dataclass(frozen=True, eq=False)
class StreamAccess(Invocation):
    """A use of a stream. It may wait for other processes, so like a call it is never moved, repeated or dropped."""

    stream: str


@dataclass(frozen=True, eq=False)
class Push(StreamAccess):
    """Appends its one argument."""

    @property
    def value(self) -> Expr:
        (value,) = self.arguments
        assert isinstance(value, Expr)
        return value


@dataclass(frozen=True, eq=False)
class Pop(StreamAccess):
    """Removes the oldest number, which is its one result."""


@dataclass(frozen=True, eq=False)
class Process(Node):
    """A part of a `Concurrent`. It starts when the earlier parts that are named in `after` have ended."""

    name: str
    after: tuple[str, ...]
    body: Body

    BODIES = ("body",)


@dataclass(frozen=True, eq=False)
class Concurrent(Node):
    """Runs its processes side by side. Those that may overlap in time exchange data only through streams."""

    body: Body

    BODIES = ("body",)

    @property
    def processes(self) -> list[Process]:
        return [node for node in self.body if isinstance(node, Process)]


def _memlets(values: Iterable[Expr | Memlet]) -> tuple[Memlet, ...]:
    """The memlets among some values, and those that the expressions among them read."""
    return tuple(m for value in values for m in (value.reads if isinstance(value, Expr) else (value,)))


@dataclass(frozen=True, eq=False)
class Raise(Node):
    """Fails unconditionally."""

    failure: Failure


@dataclass(frozen=True, eq=False)
class Assign(Node):
    """Gives a symbol its one definition."""

    symbol: str
    value: Expr


# Storage


@dataclass(frozen=True, eq=False)
class Alloc(Node):
    """Gives a transient array a fresh buffer. References to its former buffer stay valid."""

    container: str
    data: Array

    def in_storage(self, storage: Storage) -> Alloc:
        """The allocation of the same array in another kind of memory, or this one if it is there."""
        return self if storage is self.data.storage else replace(self, data=replace(self.data, storage=storage))

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (Memlet.whole(self.container, self.data.shape),)


@dataclass(frozen=True, eq=False)
class Free(Node):
    """Drops a container's hold on its buffer before the end of the call."""

    container: str

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (Memlet.element(self.container),)


@dataclass(frozen=True, eq=False)
class Bind(Node):
    """Points a reference at the element `source`."""

    container: str
    data: Reference
    source: Memlet

    READS = ("source",)

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (Memlet.whole(self.container, self.data.shape),)
