"""How each framework compiles a kernel and is judged. Only the measuring process imports a framework's package."""

import compileall
import importlib
import importlib.util
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from benchmarks.harness import machine, validation
from benchmarks.harness.case import Case, Port
from benchmarks.harness.devices import Gpu, Host, JaxGpu, JaxHost
from benchmarks.harness.inputs import Data, chaotic_arguments
from benchmarks.harness.jobs import DIRECT, Launcher
from benchmarks.harness.results import Counts
from benchmarks.harness.validation import Outputs

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Framework:
    """Plain NumPy, and the defaults for the other frameworks."""

    name: str
    device: Host = field(default_factory=Host)
    launcher: Launcher = DIRECT

    package: ClassVar[str] = "numpy"
    # Whether a call on tiny arrays compiles all that a later call needs, and so is enough of a warm-up.
    warms_up_small: ClassVar[bool] = False

    def installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def ports(self, case: Case) -> list[Port]:
        return [Port("unmodified", case.function, plain=True)]

    def start(self) -> None:
        """Imports the framework, which does not count as compile time."""
        importlib.import_module(self.package)

    def probe(self) -> dict[str, str]:
        """The versions to report. It starts the framework, which is the only way to tell that it supports CUDA."""
        self.start()
        return machine.versions(["numpy", self.package])

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        """A callable that takes the case's arguments in order."""
        return port.function.load()

    def check(self, case: Case, data: Data, actual: Outputs) -> str | None:
        """Why the outputs are not NumPy's, or None if they are."""
        return check_as_drop_in(case, data, actual)

    def kept_bytes(self) -> int | None:
        """The freed memory that is held for reuse, which a call needs without growing the process. None if unknown."""
        return 0

    def counts(self, kernel: Any, case: Case, inputs: dict[str, Any]) -> Counts | None:
        """The operations and bytes that the compiled kernel needs, if the framework can tell."""
        return None


@dataclass(frozen=True)
class PublicSdfgjit(Framework):
    """sdfgjit through its public names alone, so that the launcher's interpreter may have any version of it."""

    target: str | None = None
    fastmath: bool = False

    package = "sdfgjit"

    def installed(self) -> bool:
        return True  # Only the launcher's interpreter can tell, and `probe` asks it.

    def probe(self) -> dict[str, str]:
        import sdfgjit

        # A first call imports modules. Were one installation without bytecode, its compile times would be longer.
        folder = Path(sdfgjit.__file__).parent
        compileall.compile_dir(folder, quiet=2)
        versions = machine.versions(["numpy", "sdfgjit"])
        return {
            self.name: f"{versions['sdfgjit']} in {folder} (python {versions['python']}, numpy {versions['numpy']})"
        }

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import sdfgjit

        return sdfgjit.jit(target=self.target, strict=True, cache=False, fastmath=self.fastmath)(port.function.load())

    def kept_bytes(self) -> int | None:
        return None


class Sdfgjit(PublicSdfgjit):
    """The sdfgjit of this checkout, whose internals give the figures for memory and for the floors."""

    probe = Framework.probe

    def kept_bytes(self) -> int:
        from sdfgjit.cpu import runtime

        return runtime.cached_bytes()

    def counts(self, kernel: Any, case: Case, inputs: dict[str, Any]) -> Counts | None:
        from benchmarks.harness.counts import count_call

        return count_call(kernel, *case.copy_arguments(inputs, blank=True).values())


class Peer(Framework):
    """A framework that runs its own ports, and is held only to what the suite checks."""

    def ports(self, case: Case) -> list[Port]:
        return case.peer_ports.get(self.package, [])

    def check(self, case: Case, data: Data, actual: Outputs) -> str | None:
        return validation.check_listed(data.reference, actual, case.outputs, case.tolerance)


class Numba(Peer):
    package = "numba"

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import numba

        function: Any = port.function.load()
        if port.plain:
            decorate = numba.njit(parallel=port.variant == "parallel")
            helpers = _module_functions(function)
            function.__globals__.update({name: decorate(helper) for name, helper in helpers.items()})
            function = decorate(function)
        # Compile now, not in the first call, so that it can happen ahead of the job's turn.
        if numba.extending.is_jitted(function) and len(inspect.signature(function).parameters) == len(case.arguments):
            types = (numba.typeof(inputs[name]) for name in case.arguments)
            function.compile(tuple(t.copy(readonly=False) if isinstance(t, numba.types.Array) else t for t in types))
        return function


class Dace(Peer):
    package = "dace"

    def start(self) -> None:
        importlib.import_module("dace.transformation.auto.auto_optimize")

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import dace
        from dace.transformation.auto.auto_optimize import auto_optimize

        function: Any = port.function.load()
        if port.plain:
            for each in _module_functions(function).values():
                each.__annotations__ = {}  # DaCe would read them as data descriptors
            sdfg = dace.program(function).to_sdfg(*(inputs[name] for name in case.arguments), simplify=True)
        else:
            sdfg = function.to_sdfg(simplify=True)
        compiled = auto_optimize(sdfg, dace.DeviceType.CPU).compile()
        sizes = {name: value for name, value in case.parameters.items() if name not in case.arguments}
        return lambda *arguments: compiled(**dict(zip(case.arguments, arguments, strict=True)), **sizes)


class Jax(Peer):
    package = "jax"

    def start(self) -> None:
        # On a GPU it would otherwise claim most of the memory, which the others need too.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        if self.device.is_gpu:
            jax.config.update("jax_default_matmul_precision", "highest")  # float32, as the others, and not TF32
        jax.config.update("jax_platforms", "cuda" if self.device.is_gpu else "cpu")
        jax.config.update("jax_enable_x64", True)
        jax.devices()

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import jax

        function = port.function.load()
        if port.plain:
            function.__globals__["np"] = jax.numpy
            function = jax.jit(function, static_argnames=[name for name in case.arguments if type(inputs[name]) is int])
        return lambda *arguments: jax.block_until_ready(function(*arguments))

    def check(self, case: Case, data: Data, actual: Outputs) -> str | None:
        updated = [name for name in case.outputs if name in data.changed]
        return validation.check_functional(data.reference, actual, updated, case.tolerance)


class Cupy(Peer):
    package = "cupy"
    warms_up_small = True

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import cupy

        function = port.function.load()
        if port.plain:
            function.__globals__["np"] = cupy
        return function


def cpu_frameworks() -> list[Framework]:
    """The frameworks that run on the CPU. Speed-ups are over the first."""
    return [
        Framework("numpy"),
        Sdfgjit("sdfgjit"),
        Sdfgjit("sdfgjit-fastmath", fastmath=True),
        Numba("numba"),
        Dace("dace"),
        Jax("jax", JaxHost()),
    ]


def gpu_frameworks(gpu: Gpu) -> list[Framework]:
    """The frameworks that run on a GPU. Speed-ups are over the first."""
    return [Sdfgjit("sdfgjit-cuda", gpu, target="cuda"), Cupy("cupy", gpu), Jax("jax-cuda", JaxGpu())]


def check_as_drop_in(case: Case, data: Data, actual: Outputs) -> str | None:
    """Why any result or array argument is not NumPy's, or None. Only a chaotic argument is excused."""
    if validation.check_drop_in(data.reference, actual, case.tolerance) is None:
        return None
    stable = data.reference.arrays.keys() - chaotic_arguments(case, data)
    return validation.check_drop_in(data.reference.only(stable), actual, case.tolerance)


def _module_functions(function: Kernel) -> dict[str, Kernel]:
    """The functions defined in the same module as `function`."""
    return {
        name: value
        for name, value in function.__globals__.items()
        if inspect.isfunction(value) and value.__module__ == function.__module__
    }
