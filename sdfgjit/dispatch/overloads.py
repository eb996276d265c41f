"""Where a dispatcher keeps its specializations: an overload set for each combination of argument types."""

from collections import Counter, deque
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from sdfgjit.dispatch.generality import Variants
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.frontend.boundary.fingerprint import fingerprint
from sdfgjit.frontend.boundary.guards import Assumptions
from sdfgjit.frontend.boundary.variants import Variant, general_class, variant_of
from sdfgjit.frontend.introspection.classes import is_container

MOST_SPECIALIZATIONS = 128
_MOST_OVERLOAD_SETS = 2 * MOST_SPECIALIZATIONS
# From here on, a call that fits no set has all its arguments general that can be.
_CROWDED = MOST_SPECIALIZATIONS // 2
# After this many refusals, a combination of argument types is not traced again.
_MOST_REFUSALS = 8


@dataclass
class OverloadSet:
    """The specializations for one combination of argument types, oldest first. Their guards tell them apart."""

    members: list[Specialization] = field(default_factory=list)
    # By position, the arguments that are general here, each with the variant that was the first to be.
    general_arguments: dict[int, Variant] = field(default_factory=dict)
    # The guards that calls have broken, and that new traces therefore do without.
    general: set[object] = field(default_factory=set)
    # The calls that are left to Python: those that cannot be compiled, and the latest that are certain to raise.
    refusals: list[Assumptions] = field(default_factory=list)
    exceptions: deque[Assumptions] = field(default_factory=lambda: deque(maxlen=_MOST_REFUSALS))
    # How often each form of call has come through Python: the number of positional arguments, then the keywords.
    slow_calls: Counter[tuple[object, ...]] = field(default_factory=Counter)

    def retire(self, member: Specialization) -> bool:
        """Drop a member, and return whether it was still there."""
        members = self.members
        self.members = [each for each in members if each is not member]
        return len(members) > len(self.members)

    def declines(self, arguments: tuple[Any, ...]) -> bool:
        """Return whether a call with these arguments is left to Python without being traced."""
        if len(self.refusals) >= _MOST_REFUSALS:
            return True
        return any(assumptions.hold(arguments) for assumptions in (*self.refusals, *self.exceptions))


class OverloadTable:
    """The overload sets of one function, by the fingerprints of the arguments."""

    def __init__(self) -> None:
        self.variants = Variants()
        # The names of the parameters.
        self.names: Sequence[str] = ()
        self._sets: dict[object, OverloadSet] = {}
        # The parameters whose lists and dicts are passed on as objects, and so count by their type alone.
        self.object_positions: tuple[int, ...] = ()

    def get(self, arguments: tuple[Any, ...]) -> OverloadSet | None:
        return self._sets.get(self._key(arguments)) or self._sets.get(self._key(arguments, self._general(arguments)))

    def get_or_add(self, arguments: tuple[Any, ...], may_be_general: bool = True) -> OverloadSet:
        """Return the set for these arguments. Once the table is full, a new set is not kept."""
        if overloads := self._sets.get(self._key(arguments)):
            return overloads
        general = self._general(arguments) if may_be_general else {}
        key = self._key(arguments, general)
        overloads = self._sets.get(key) or OverloadSet(general_arguments=general)
        return self._sets.setdefault(key, overloads) if len(self._sets) < _MOST_OVERLOAD_SETS else overloads

    def sets(self) -> list[OverloadSet]:
        """Return a copy of the list of sets, which another thread may be adding to."""
        return list(self._sets.values())

    def specializations(self) -> list[Specialization]:
        return [member for overloads in self.sets() for member in overloads.members]

    def is_full(self) -> bool:
        return len(self.specializations()) >= MOST_SPECIALIZATIONS or len(self._sets) >= _MOST_OVERLOAD_SETS

    def set_object_positions(
        self, positions: tuple[int, ...], overloads: OverloadSet, arguments: tuple[Any, ...]
    ) -> None:
        """Change how keys are made. That drops every specialization, and all sets but the one of the call at hand."""
        if positions != self.object_positions:
            self.object_positions = positions
            overloads.members = []
            self._sets = {self._key(arguments, overloads.general_arguments): overloads}

    def _general(self, arguments: tuple[Any, ...]) -> dict[int, Variant]:
        """Return the arguments that are general, by position."""
        is_crowded = len(self._sets) >= _CROWDED
        return {
            position: variant
            for position, (name, value) in enumerate(zip(self.names, arguments, strict=True))
            if not self._is_object(position, value) and (variant := variant_of(name, value))
            if is_crowded or self.variants.is_general(variant)
        }

    def _is_object(self, position: int, value: Any) -> bool:
        return position in self.object_positions and is_container(value)

    def _key(self, arguments: tuple[Any, ...], general: Container[int] = ()) -> object:
        if not (general or self.object_positions):
            return tuple(map(fingerprint, arguments))

        def part(position: int, value: Any) -> object:
            if position in general:
                return "general", general_class(value)
            return type(value) if self._is_object(position, value) else fingerprint(value)

        return tuple(map(part, range(len(arguments)), arguments))
