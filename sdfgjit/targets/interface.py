"""The interface of a target, which the CPU and each plug-in implement. See docs/extending/writing_a_target.md.

The compiler calls `optimize`, `generate` and `load` in that order (see `dispatch.compiler.build`), and keeps what
`generate` returns in the disk cache. A warm start calls only `load`, so a back end imports its optimizer and its code
generator inside the methods that need them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.data import Location
from sdfgjit.ir.sdfg import SDFG

# The name of the default target.
CPU = "cpu"
# A loaded program. It takes the SDFG's arguments and a thread count, and returns a `Returned` or a `Failed`.
Runnable = Callable[[Sequence[Any], int], Any]
# The subclasses of `Backend` that have been defined so far, by their names.
BACKEND_CLASSES: dict[str, type[Backend]] = {}


class Request(NamedTuple):
    """An SDFG to compile, with everything that decides how."""

    sdfg: SDFG
    backend: Backend
    fastmath: bool = False
    cache: bool = True


class Optimized(NamedTuple):
    """The result of `Backend.optimize`, which the same back end generates code from or describes."""

    sdfg: SDFG
    fastmath: bool
    # What the optimizer has found out besides the graph. Only the back end that made it reads it.
    notes: Any = None
    # For `describe`, the compiler adds the pass manager's record of each pass, with its remarks.
    runs: Sequence[Any] = ()


@dataclass(frozen=True)
class Backend(ABC):
    """A target together with the user's options for it. Instances are values: they compare, hash and pickle.

    A subclass that sets `name` is thereby available as `jit(target=name)`.
    """

    name: ClassVar[str]
    # The keys that `target_options` may have.
    option_names: ClassVar[Sequence[str]] = ()
    # Whether an expansion of a library node may return `NativeCode`.
    takes_native_code: ClassVar[bool] = False
    # For a target with arrays of its own: where messages say they are, and the `location` of their descriptors.
    array_place: ClassVar[str] = "on a device"
    array_location: ClassVar[Location] = ()

    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            BACKEND_CLASSES[cls.name] = cls

    def __post_init__(self) -> None:
        if self.options and not self.option_names:
            raise TypeError(f"the target {self.name!r} has no options, and is given {', '.join(self.options)}")
        if unknown := self.options.keys() - self.option_names:
            known = ", ".join(self.option_names)
            raise TypeError(f"the target {self.name!r} has no option {min(unknown)!r}; its options are {known}")

    # Compiling

    @abstractmethod
    def optimize(self, sdfg: SDFG, fastmath: bool) -> Optimized:
        """Return the SDFG with the target's schedules, storage and copies. Users' library nodes come expanded."""

    @abstractmethod
    def generate(self, optimized: Optimized) -> Any:
        """Return the compiled code. It must be picklable and hold no addresses, since other processes load it."""

    @abstractmethod
    def load(self, code: Any, request: Request) -> Runnable:
        """Return the program for what `generate` has returned, in this process or in an earlier one."""

    def cache_key(self) -> str:
        """Return what the code depends on besides the SDFG, the host, `fastmath` and the back end's source files."""
        return repr(self)

    def before_build(self, sdfg: SDFG) -> SDFG:
        """Return the SDFG to optimize when the code is to be run, rather than shown to the user."""
        return sdfg

    def register_expansions(self) -> None:  # noqa: B027
        """Register the target's expansions of library nodes. Called only for a program that has such nodes."""

    # Inspecting

    @abstractmethod
    def source_files(self, optimized: Optimized) -> dict[str, str]:
        """Return the result of `generate_code()`: readable code, by file name."""

    @abstractmethod
    def describe(self, traced: SDFG, optimized: Optimized, symbols: Mapping[str, int]) -> str:
        """Return the text of `explain()`. `symbols` has the values of the parameters in the call at hand."""

    def profiling(self, clocks: list[Any]) -> Backend:
        """Return a back end whose programs time their source lines, each with a clock that it adds to `clocks`."""
        raise UnsupportedError(f"a profile for the target {self.name!r}", "profile it on the CPU")

    # The environment

    def availability(self) -> str:
        """Return one line for `python -m sdfgjit`: what programs would run on. It may raise `DeviceUnavailable`."""
        return "available"

    def check(self) -> None:  # noqa: B027
        """Raise `DeviceUnavailable` if no program could run."""

    def activate(self) -> None:  # noqa: B027
        """Prepare for a program that has imported a module of the plug-in's `ACTIVATED_BY`. Called repeatedly."""

    def before_fallback(self, function_name: str) -> None:  # noqa: B027
        """Take note that a call of a function with this target is about to run as plain Python."""

    # The target's own arrays

    def recognizes(self, value: Any) -> bool:
        """Return whether a value whose class has one of the plug-in's `ARRAY_ATTRIBUTES` is an array of this target."""
        return True

    def header(self, array: Any) -> NDArray[Any]:
        """Return a NumPy array with the address and layout of one of the target's. Nobody reads its elements."""
        raise NotImplementedError(f"the target {self.name!r} has no arrays of its own")
