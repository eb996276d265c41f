"""The builder's parts that follow memory and Python's objects."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sdfgjit.frontend.core.values import ArrayValue, Foreign, Opaque, TracedDict, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.names import Names


class Aliasing:
    """Which containers may share memory."""

    def __init__(self, names: Names) -> None:
        self._names = names
        # The arrays and objects that come from outside: arguments, globals and attributes.
        self.given: set[str] = set()
        # The other containers that each may share memory with. `PYTHON` stands for all that Python can reach.
        self.partners: defaultdict[str, set[str]] = defaultdict(set)

    def link(self, container: str, partners: Iterable[str]) -> None:
        """Record that the container may share memory with each of the partners."""
        for partner in list(partners):
            self.partners[container].add(partner)
            self.partners[partner].add(container)

    def sharing(self, container: str) -> set[str]:
        """The containers that a store to this one may change, itself included."""
        if nodes.PYTHON in self.partners[container]:  # It may be any array that Python ever gets, even later in a loop.
            return {nodes.PYTHON, *self._names}
        return self.partners[container] | self.partners[nodes.PYTHON] | {container}

    def is_visible(self, container: str) -> bool:
        """Whether the container is, or may share memory with, one that the caller or Python has."""
        partners = self.partners.get(container, ())
        return container in self.given or nodes.PYTHON in partners or not self.given.isdisjoint(partners)


class DeferredArrays:
    """The arrays of the present statement that are still expressions. `arrays.py` makes and stores them.

    They are held weakly, because one that nothing refers to any more need never be stored.
    """

    def __init__(self) -> None:
        self._pending: WeakValueDictionary[int, ArrayValue] = WeakValueDictionary()
        # A counter that moves whenever an array may have changed, and with it the value of a deferred expression.
        self.epoch = 0

    def add(self, array: ArrayValue) -> ArrayValue:
        """Keep track of a new array, and return it."""
        return self._pending.setdefault(id(array), array)

    def pending(self) -> list[ArrayValue]:
        """The deferred arrays that are still in use, oldest first."""
        return list(self._pending.values())

    def forget(self) -> None:
        """Drop them all without storing them, as at the end of a statement."""
        self._pending.clear()

    def invalidate(self) -> None:
        """Record that any array may have changed."""
        self.epoch += 1


class Moment(NamedTuple):
    """A point in the trace, from which an operation could be done again as long as nothing older has changed."""

    mark: int  # The number of names given out.
    changes: int
    open_loops: int


class ChangeLog:
    """The stores to containers, and the changes of traced lists and dicts, in the order of tracing.

    Python can take over an operation only if no part of it has had an effect yet. This log tells.
    """

    def __init__(self, aliases: Aliasing, precedes: Callable[[str, int], bool]) -> None:
        self._aliases, self._precedes = aliases, precedes
        self._changed: list[str | int] = []
        # By frame or node: a moment after which nothing older may change, and what to raise if it does.
        self.forbidden: dict[object, tuple[Moment, Exception]] = {}

    def __len__(self) -> int:
        return len(self._changed)

    def record(self, changed: str | int) -> None:
        """Log a change. `changed` is a container's name, or the timestamp of a traced list or dict."""
        self._changed.append(changed)
        for began, error in self.forbidden.values():
            if self._is_older(changed, began.mark):
                raise error

    def has_any_since(self, moment: Moment) -> bool:
        """Whether anything that existed at that moment has been changed, or Python has been called."""
        return any(self._is_older(changed, moment.mark) for changed in self._changed[moment.changes :])

    def has_call_since(self, moment: Moment) -> bool:
        """Whether Python has been called since that moment."""
        return nodes.PYTHON in self._changed[moment.changes :]

    def _is_older(self, changed: str | int, mark: int) -> bool:
        if isinstance(changed, int):
            return changed <= mark
        return any(self._precedes(name, mark) for name in (changed, *self._aliases.partners.get(changed, ())))


@dataclass
class ObjectState:
    """The state of Python's objects, as far as the trace follows it."""

    # The attributes and fields that the program assigns, which are variables of every frame: at entry, and now.
    initial_attributes: dict[str, Value] = field(default_factory=dict)
    attributes: dict[str, Value] = field(default_factory=dict)
    # The number of assignments to them so far that have emitted no callback.
    variable_stores: int = 0
    # Each exit makes one dict of this, in which the copies of an instance find their one object.
    boxed_instances: TracedDict = field(default_factory=TracedDict)
    # The attributes that have been given more than numbers, arrays and constants.
    attributes_with_objects: set[str] = field(default_factory=set)
    # For each name of a global or a closure cell that has been read, where it was found; and those that are assigned.
    outer_names: dict[str, set[object]] = field(default_factory=dict)
    assigned_names: set[str] = field(default_factory=set)
    # The loop around this point that keeps attributes in registers, if any; see `callbacks/write_back.py`.
    deferring: object = None
    # What the enclosing `np.errstate` blocks have set.
    errstate: dict[str, Any] = field(default_factory=dict)
    # The objects that do something when they die, and may be about to; see `callbacks/lifetimes.py`.
    finalizable: list[Opaque | Foreign] = field(default_factory=list)
    # One of them has lost its last name, but may live on in a container.
    has_unnamed_finalizable: bool = False
    # The reads of globals, attributes and items that may be stop flags, in order; see `interpreter/stop_flags.py`.
    outside_reads: list[object] = field(default_factory=list)
