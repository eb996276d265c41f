"""What the compiler lends to a program, for the parts that it compiles later on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol


class Disk(Protocol):
    """A cache that outlives the process. Any fault in it is only a miss."""

    def read(self, key: str) -> bytes | None: ...

    def write(self, key: str, content: bytes) -> None: ...


@dataclass(frozen=True)
class Environment:
    """The surroundings of one program. The defaults serve one that is built without the compiler's front door."""

    name: str = ""
    disk: Disk | None = None
    # What code on the disk depends on besides its part and its machine.
    versions: str = ""
    # Runs a function under the compiler's lock, which whatever works on the IR has to hold.
    exclusively: Callable[[Callable[[], None]], None] = lambda work: work()
    # Is told the seconds for which a call has waited.
    note_wait: Callable[[float], None] = lambda seconds: None
    # Keeps the code that was started for an image until the image is loaded.
    kept: list[object] = field(default_factory=list)


_current: ContextVar[Environment | None] = ContextVar("environment", default=None)


def current() -> Environment:
    return _current.get() or Environment()


@contextmanager
def provided(environment: Environment) -> Iterator[None]:
    """A block that generates or loads programs in an environment. That reaches them through any back end."""
    token = _current.set(environment)
    try:
        yield
    finally:
        _current.reset(token)
