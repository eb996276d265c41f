"""The nodes that all targets with a device share."""

from dataclasses import dataclass

from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Node
from sdfgjit.ir.runtime_calls import RuntimeCall


@dataclass(frozen=True, eq=False)
class DeviceCall(RuntimeCall):
    """A call from the host program to a target's runtime. A memlet is passed as the address of its first element."""


@dataclass(frozen=True)
class NativeCode:
    """What an expansion for a device may return: statements in its language, which `threads` threads run together.

    `header` stands before the kernels.
    """

    code: str
    threads: int = 1
    header: str = ""

    def __post_init__(self) -> None:
        if self.threads not in (1 << power for power in range(11)):
            raise ValueError(f"threads must be a power of two up to 1024, not {self.threads!r}")


@dataclass(frozen=True, eq=False)
class NativeTasklet(LibraryCall):
    """Code in a device's language. It knows the operands by `names`, and may store to those from `first_output` on."""

    source: NativeCode
    names: tuple[str, ...]
    operands: tuple[Memlet, ...]
    first_output: int

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return self.operands

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return self.operands[self.first_output :]

    @property
    def caption(self) -> str:
        return f"native({', '.join(map('{}={}'.format, self.names, self.operands))})"


def calls_library(node: Node) -> bool:
    """Whether the node holds a library call that only the host can make."""
    return any(issubclass(kind, LibraryCall) and kind is not NativeTasklet for kind in node.kinds)
