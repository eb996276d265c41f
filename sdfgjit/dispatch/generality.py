"""Decides when an input has had enough variants, and is general from then on.

After two variants, the next trace tries the input as a Python object. If no further line then needs a callback, the
input is only passed along, or is text that is read as data, and stays general. Otherwise
it gets code of its own for a few more variants.
"""

from collections.abc import Hashable, Iterable, Set
from dataclasses import dataclass, field

from sdfgjit.frontend.boundary.variants import OnTrial, Variant

_VARIANTS_BEFORE_TRIAL = 2
# An input's path, and the family of its variants.
_Key = tuple[str, Hashable]


class Variants:
    """The variants of one function's inputs that have code of their own."""

    def __init__(self) -> None:
        self._specific: dict[_Key, set[Hashable]] = {}
        self._inspected: set[_Key] = set()

    def is_general(self, variant: Variant) -> bool:
        """Return whether the variant has come too late for code of its own. If not, it now counts."""
        key = variant.path, variant.family
        specific = self._specific.setdefault(key, set())
        if len(specific) < (variant.most if key in self._inspected else _VARIANTS_BEFORE_TRIAL):
            specific.add(variant.outline)
        return variant.outline not in specific

    def specific(self, variant: Variant) -> frozenset[Hashable]:
        """Return the outlines of the same input and family that have code of their own."""
        return frozenset(self._specific.get((variant.path, variant.family), ()))

    def is_on_trial(self, variant: Variant) -> bool:
        """Return whether a general variant could still get code of its own."""
        return variant.most > _VARIANTS_BEFORE_TRIAL and (variant.path, variant.family) not in self._inspected

    def note_inspected(self, variants: Iterable[Variant]) -> None:
        """Record that the program looks into these inputs."""
        self._inspected.update((variant.path, variant.family) for variant in variants)


@dataclass
class Generality:
    """All that one trace does without: the `guards` that calls have broken, and the variants that are general."""

    guards: Set[object]
    variants: Variants
    # The general variants that the trace has met so far.
    met: list[Variant] = field(default_factory=list)

    def __contains__(self, item: object) -> bool:
        if type(item) is OnTrial:
            return any((each.path, each.family) == item and self.variants.is_on_trial(each) for each in self.met)
        if type(item) is not Variant:
            return item in self.guards
        if is_general := self.variants.is_general(item):
            self.met.append(item)
        return is_general
