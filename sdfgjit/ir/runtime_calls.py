"""Calls to a plug-in's runtime. Unlike other callbacks, they need nothing from the user's function."""

from dataclasses import dataclass

from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Node


@dataclass(frozen=True, eq=False)
class RuntimeCall(Callback):
    """A callback into a plug-in's runtime.

    Unless it `is_confined`, it may go on using its arrays after it has returned.
    """

    stores: tuple[Memlet, ...] = ()
    label: str = ""

    @property
    def written(self) -> tuple[Memlet, ...]:
        return self.stores


@dataclass(frozen=True, eq=False)
class NativeCall(RuntimeCall):
    """A runtime call whose function also has an `address`, which compiled code calls without the GIL.

    The signature is `void f(int64_t *words)`. The words are the arguments (integers, and the addresses of arrays and
    objects), then room for the integer results. Unlike an `ExternCall`, it may block, take Python objects and keep its
    arrays, so it is ordered like any callback.
    """


def is_users_callback(node: Node) -> bool:
    """Whether the node calls Python for the user's code, and not for a plug-in."""
    return isinstance(node, Callback) and not isinstance(node, RuntimeCall)
