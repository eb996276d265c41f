"""What the compiler raises and warns of."""

import linecache
from typing import NamedTuple


class SourceLine(NamedTuple):
    """A line of the user's source. Its text is read from the file when it is asked for."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def raw_text(self) -> str:
        return linecache.getline(self.file, self.number)

    @property
    def text(self) -> str:
        return self.raw_text.strip()


class SavedLine(SourceLine):
    """A line from a saved SDFG, which must not make us read the file that it names."""

    saved_text = ""

    @property
    def raw_text(self) -> str:
        return self.saved_text


class UnsupportedError(Exception):
    """The function uses something that cannot be compiled. The message has the line, the reason and a remedy."""

    def __init__(self, reason: str, remedy: str, line: SourceLine | None = None) -> None:
        super().__init__(reason, remedy, line)
        self.reason, self.remedy, self.line = reason, remedy, line

    def __str__(self) -> str:
        place = f"{self.line}: " if self.line else ""
        excerpt = f"\n    {self.line.text}" if self.line and self.line.text else ""
        return f"{place}cannot compile: {self.reason}{excerpt}\nRemedy: {self.remedy}"


class FallbackWarning(UserWarning):
    """The function could not be compiled, and runs as plain Python."""


class PerformanceWarning(UserWarning):
    """The function gives the right results, but keeps compiling, or spends a long call mostly in callbacks."""


class CompilerBug(Exception):
    """A fault in sdfgjit, not in the user's program."""

    def __init__(self, description: str, line: SourceLine | None = None) -> None:
        super().__init__(description, line)
        self.description, self.line = description, line

    def __str__(self) -> str:
        place = f"{self.line}: " if self.line else ""
        return f"{place}a bug in sdfgjit, not in your program: {self.description}\nRemedy: please report it"


class InvalidSDFG(Exception):
    """A graph breaks a rule of the IR."""


class Deadlock(RuntimeError):
    """An SDFG cannot go on, since all that is left of it waits for a full or an empty stream."""


class ExtensionError(Exception):
    """A user's transformation or library node has failed."""


class Refused(Exception):
    """A transformation cannot be applied. The message says why."""


class Fault(ValueError):
    """Something wrong with a part of a hand-built graph. Whoever knows which part makes it an `InvalidSDFG`."""


class DeviceUnavailable(RuntimeError):
    """The target's device, or the software that it needs, is missing."""
