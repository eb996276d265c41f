"""The result of `explain()`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find
from sdfgjit.ir.sdfg import SDFG


@dataclass(frozen=True, repr=False)
class Report:
    """What `explain()` returns. It prints as its `text`."""

    compiled: bool
    # The calls that compiled code makes back into Python.
    callbacks: tuple[str, ...]
    _describe: Callable[[], str]

    @cached_property
    def text(self) -> str:
        """The whole report. It is made on first use, since that takes LLVM and SymPy."""
        return self._describe()

    def __repr__(self) -> str:
        return self.text


def callbacks_of(sdfg: SDFG) -> tuple[str, ...]:
    """The names of the Python functions that the SDFG calls, each once."""
    names = (node.name for node in find(nodes.Callback, sdfg.bodies))
    return tuple(dict.fromkeys(filter(None, names)))
