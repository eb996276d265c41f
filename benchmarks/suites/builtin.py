"""Reads the kernels in the folder kernels/."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from benchmarks.harness.case import Case, Function, Initializer, Port, Tolerance
from benchmarks.harness.errors import UsageError
from benchmarks.suites import kernels


def load_cases(preset: str) -> list[Case]:
    return [_read_case(module.name, preset) for module in pkgutil.iter_modules(kernels.__path__)]


def _read_case(name: str, preset: str) -> Case:
    module = importlib.import_module(f"{kernels.__name__}.{name}")
    if preset not in module.PRESETS:
        raise UsageError(f"the built-in kernels have presets {', '.join(module.PRESETS)}, not {preset}")
    path = Path(inspect.getfile(module))
    kernel = Function(path, "kernel")
    arguments = tuple(inspect.signature(module.kernel).parameters)
    sizes = tuple(inspect.signature(module.make_arguments).parameters)
    return Case(
        name=name,
        function=kernel,
        parameters=module.PRESETS[preset],
        initializer=Initializer(Function(path, "make_arguments"), sizes, arguments),
        arguments=arguments,
        outputs=arguments,
        tolerance=Tolerance(),
        peer_ports={
            "numba": [Port("nopython", kernel, plain=True), Port("parallel", kernel, plain=True)],
            "dace": [Port("auto_optimize", kernel, plain=True)],
            "cupy": [Port("default", kernel, plain=True)],
            "jax": [Port("default", kernel, plain=True)] if getattr(module, "JAX_TRACEABLE", False) else [],
        },
    )
