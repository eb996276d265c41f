"""Calls to a plug-in's runtime. Unlike other callbacks, they need nothing from the user's function."""

from __future__ import annotations

from dataclasses import dataclass

from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Node


@dataclass(frozen=True, eq=False)
class RuntimeCall(Callback):
    """Unless it `is_confined`, it may go on using its arrays after it has returned."""

    stores: tuple[Memlet, ...] = ()
    label: str = ""

    @property
    def written(self) -> tuple[Memlet, ...]:
        return self.stores


@dataclass(frozen=True, eq=False)
class NativeCall(RuntimeCall):
    """Its function also has an `address`, which compiled code calls without the GIL, as `void f(int64_t *words)`.

    The words are the arguments (integers, and the addresses of arrays and objects), then room for the integer results.
    """


def is_users_callback(node: Node) -> bool:
    return isinstance(node, Callback) and not isinstance(node, RuntimeCall)
