"""What a callback does at run time with its result: check its type, and record what later traces should expect."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from sdfgjit.errors import SourceLine
from sdfgjit.frontend.callbacks.lifetimes import reaches_finalizer
from sdfgjit.frontend.core.retracing import Feedback, Site
from sdfgjit.frontend.core.types import ANYTHING, NOTHING, NumberKind, Type, fresh_arrays, type_of


def any_site(site: Site, name: str) -> Site:
    """The key under which the results of all of a file's callbacks with this name are recorded together."""
    return Site(site.file, name, ())


@dataclass
class ResultCheck:
    """Turns a callback's result into outputs, and records its type in the feedback.

    The result comes in a list, so that nothing else of ours refers to it and `fresh_arrays` can count references.
    """

    feedback: Feedback
    site: Site
    signature: Hashable
    expected: Type | None
    is_guessed: bool
    # The program needs no more than the expected type, so a result that has it teaches nothing.
    is_loose: bool
    name: str
    # So many more results are searched for a finalizer, since the trace takes them to die unnoticed.
    searches_left: float = 0

    def __post_init__(self) -> None:
        is_known = self.signature in self.feedback.results.get(self.site, {})
        self._is_recorded = is_known or self.is_loose or not self.is_guessed
        self._has_new_type = False
        self._wants_fresh = self.expected is not None and self.expected.has_fresh_arrays
        # What it has taught later traces. The same exit may be taken in every call, and teaches that only once.
        self._lessons: list[Type | Site] = []
        self._surprise = ""

    def unchecked(self, holder: list[Any]) -> tuple[Any, ...]:
        """The outputs of a result whose type is certain."""
        assert self.expected is not None
        outputs = self.expected.outputs(holder[0], ())
        assert outputs is not None
        return tuple(outputs)

    def quick_check(self) -> Callable[[list[Any]], tuple[Any, ...]] | None:
        """For one type of number, a quicker form of `checked`, which does not read the clock."""
        match self.expected:
            case Type(kinds=(NumberKind(kind=kind),)) if kind not in (int, np.complex64):
                checked = self.checked
                return lambda holder: (True, None, holder[0]) if type(holder[0]) is kind else checked(holder)
        return None

    def checked(self, holder: list[Any], started: float = 0.0, has_changed: bool = False) -> tuple[Any, ...]:
        """Whether compiled code can go on, the result as an object, and its outputs.

        `started` is the time at which the callback began, if it is timed.
        """
        if started:
            self.feedback.callback_seconds += perf_counter() - started
        if has_changed:
            self._surprise = "a change of state by"
        if not self.is_guessed and self.expected is NOTHING:
            return not has_changed, None
        if self.searches_left and self._finds_finalizer(holder[0]):
            has_changed = True
        fresh = fresh_arrays(holder) if self._wants_fresh else ()
        outputs = self.expected.outputs(holder[0], fresh) if self.expected else None
        if outputs is None or not self._is_recorded:
            if reaches_finalizer(holder[0]):  # A wider type would no longer tell.
                self.feedback.finalizing.add(self.site)
            fresh = fresh_arrays(holder)
            self._record(type_of(holder[0], fresh), is_miss=outputs is None)
        if outputs is None or has_changed:
            return False, holder[0], *(self.expected.blank if self.expected else ())
        return True, holder[0], *outputs

    def unexpected(self, had_expected_type: bool, result: Any) -> Any:
        """The result, on the way out. If its type was right, a guess at its shape was wrong, and is not made again."""
        if had_expected_type:
            self._surprise = "an unexpected shape from"
            if not self._has_new_type:
                self.feedback.unforeseen_shapes.add(self.site)
                self._teach(self.site)
        return result

    def cause(self) -> str:
        """Why the callback's exit was last taken, in words."""
        return f"{self._surprise} {self._place}"

    def planned_cause(self) -> str:
        """The cause of the exit that is always taken after a callback which gives an object of the user's."""
        return f"the object from {self._place}"

    @property
    def _place(self) -> str:
        callback = f"`{self.name}`" if self.name else "the callback"
        return f"{callback} at {SourceLine(self.site.file, self.site.span[0] or 0)}"

    def _finds_finalizer(self, result: Any) -> bool:
        """Whether the result does something when it dies, which later traces then expect."""
        if not reaches_finalizer(result):
            self.searches_left -= 1
            return False
        self._surprise = "an object with a finalizer from"
        self.feedback.finalizing.add(self.site)
        self._teach(self.site)
        return True

    def _record(self, found: Type, is_miss: bool) -> None:
        """Widen the type that later traces expect at this site."""
        seen = self.feedback.results.setdefault(self.site, {})
        old = seen.get(self.signature)
        new = old.join(found) if old else found
        # Whatever the reason for a miss, the next trace must not expect the same again.
        seen[self.signature] = ANYTHING if is_miss and new == self.expected else new
        namesakes = self.feedback.results.setdefault(any_site(self.site, self.name), {})
        namesakes[self.signature] = namesakes.get(self.signature, found).join(found)
        self._has_new_type, self._is_recorded = new != self.expected, True
        if is_miss:
            self._surprise = "an unexpected type from" if self.expected else "the first result of"
            self._teach(seen[self.signature])

    def _teach(self, lesson: Type | Site) -> None:
        """Mark the traces made so far as out of date, unless this lesson has done so before."""
        if lesson not in self._lessons:
            self._lessons.append(lesson)
            self.feedback.revision += 1
