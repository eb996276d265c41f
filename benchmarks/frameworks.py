"""How each framework compiles a kernel, receives its arguments and is judged."""

import importlib
import importlib.util
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks import store, validation
from benchmarks.case import Case, Port
from benchmarks.store import Data
from benchmarks.validation import Outputs

if TYPE_CHECKING:
    from benchmarks.harness.counts import Counts

Kernel = Callable[..., Any]


class Framework:
    """Plain NumPy, and the defaults for the others. Only the measuring process imports a framework's package."""

    package = "numpy"

    def __init__(self, name: str) -> None:
        self.name = name

    def installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def ports(self, case: Case) -> list[Port]:
        return [Port("unmodified", case.function, plain=True)]

    def start(self) -> None:
        """Imports the framework, which does not count as compile time."""
        importlib.import_module(self.package)

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        """A callable that takes the case's arguments in order and returns when the work is done."""
        return port.function.load()

    def copy(self, array: np.ndarray) -> Any:
        return np.copy(array)

    def check(self, case: Case, data: Data, actual: Outputs) -> str | None:
        if validation.check_drop_in(data.reference, actual, case.tolerance) is None:
            return None
        chaotic = store.chaotic_arguments(case, data)
        arrays = {name: array for name, array in data.reference.arrays.items() if name not in chaotic}
        return validation.check_drop_in(Outputs(data.reference.returned, arrays), actual, case.tolerance)

    def kept_bytes(self) -> int:
        """The memory held since the last call for reuse, which the next call needs without growing the process."""
        return 0

    def counts(self, kernel: Any, arguments: list[Any]) -> "Counts | None":
        """The operations and bytes that the kernel needs, if the framework can tell."""
        return None


class Sdfgjit(Framework):
    package = "sdfgjit"

    def __init__(self, name: str, fastmath: bool, target: str | None = None) -> None:
        super().__init__(name)
        self.fastmath, self.target = fastmath, target

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import sdfgjit

        return sdfgjit.jit(target=self.target, strict=True, cache=False, fastmath=self.fastmath)(port.function.load())

    def kept_bytes(self) -> int:
        from sdfgjit.cpu import runtime

        return runtime.cached_bytes()

    def counts(self, kernel: Any, arguments: list[Any]) -> "Counts | None":
        from benchmarks.harness.counts import count
        from sdfgjit.passes.products.contractions import recognize_contractions
        from sdfgjit.passes.products.product_chains import fold_into_products
        from sdfgjit.passes.simplify.control_flow import simplify_control_flow
        from sdfgjit.passes.simplify.dead_code import remove_dead_code

        sdfg = kernel.to_sdfg(*arguments, optimize=False)
        # Only the steps that save arithmetic: later ones may recompute, which no floor should include.
        for step in (simplify_control_flow, remove_dead_code, recognize_contractions, fold_into_products):
            sdfg = step(sdfg)
        bound = inspect.signature(kernel.py_func).bind(*arguments)
        bound.apply_defaults()
        named = {name.lstrip("_"): value for name, value in bound.arguments.items()}  # as the SDFG spells them
        if len(named) < len(bound.arguments) or not sdfg.arguments.keys() <= named.keys():
            return None  # It also reads globals, or members of its arguments.
        return count(remove_dead_code(sdfg), named)


class Peer(Framework):
    """A framework that runs its own ports and is held only to what the suite checks."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.package = name

    def ports(self, case: Case) -> list[Port]:
        return case.peer_ports.get(self.name, [])

    def check(self, case: Case, data: Data, actual: Outputs) -> str | None:
        return validation.check_listed(data.reference, actual, case.outputs, case.tolerance)


class Numba(Peer):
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
    platform = "cpu"

    def start(self) -> None:
        import jax

        jax.config.update("jax_platforms", self.platform)
        jax.config.update("jax_enable_x64", True)
        jax.devices()

    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import jax

        function = port.function.load()
        if port.plain:
            function.__globals__["np"] = jax.numpy
            function = jax.jit(function, static_argnames=[name for name in case.arguments if type(inputs[name]) is int])
        return lambda *arguments: jax.block_until_ready(function(*arguments))

    def copy(self, array: np.ndarray) -> Any:
        import jax

        # JAX adopts an aligned host buffer as it is; it must get a copy, not the mapped file.
        return jax.device_put(np.copy(array)).block_until_ready()

    def check(self, case: Case, data: Data, actual: Outputs) -> str | None:
        updated = [name for name in case.outputs if name in data.changed]
        return validation.check_functional(data.reference, actual, updated, case.tolerance)


def _module_functions(function: Kernel) -> dict[str, Kernel]:
    """The functions defined in the same module as `function`."""
    return {
        name: value
        for name, value in function.__globals__.items()
        if inspect.isfunction(value) and value.__module__ == function.__module__
    }


FRAMEWORKS = {
    framework.name: framework
    for framework in (
        Framework("numpy"),
        Sdfgjit("sdfgjit", fastmath=False),
        Sdfgjit("sdfgjit-fastmath", fastmath=True),
        Numba("numba"),
        Dace("dace"),
        Jax("jax"),
    )
}
BASELINE = "numpy"
OURS = [name for name, framework in FRAMEWORKS.items() if isinstance(framework, Sdfgjit)]
PEERS = [name for name, framework in FRAMEWORKS.items() if isinstance(framework, Peer)]
