"""What the harness knows about one kernel, whichever suite it comes from."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Function:
    """A function named by its file, so that only the process that measures it has to import it."""

    path: Path
    name: str

    def load(self) -> Callable[..., Any]:
        module_name = f"bench_{self.path.stem}"
        spec = importlib.util.spec_from_file_location(module_name, self.path)
        if spec is None or spec.loader is None:
            raise ImportError(f"{self.path} is not a Python file")
        module = importlib.util.module_from_spec(spec)
        sys.modules[module_name] = module
        # Leave no __pycache__ in someone else's checkout.
        previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            spec.loader.exec_module(module)
        finally:
            sys.dont_write_bytecode = previous
        return getattr(module, self.name)


@dataclass(frozen=True)
class Port:
    """One way to run a kernel on a framework. Of a framework's ports, the fastest valid one counts."""

    variant: str
    function: Function
    plain: bool = False  # undecorated NumPy source, to which the framework's compiler is yet to be applied


@dataclass(frozen=True)
class Tolerance:
    """The bounds of `validation.compare`."""

    rtol: float = 1e-5
    atol: float = 1e-8
    norm_error: float = 1e-5


@dataclass(frozen=True)
class Initializer:
    """The function that makes a kernel's inputs. `takes` names its arguments, and `gives` its results."""

    function: Function
    takes: tuple[str, ...]
    gives: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    """A kernel at one size."""

    name: str
    function: Function
    parameters: dict[str, Any]  # the sizes
    initializer: Initializer | None
    arguments: tuple[str, ...]
    outputs: tuple[str, ...]  # the arguments that the suite checks after a call
    tolerance: Tolerance
    peer_ports: dict[str, list[Port]]  # by the peer's package

    def make_inputs(self) -> dict[str, Any]:
        """The size parameters and the arguments, by name."""
        values = dict(self.parameters)
        if init := self.initializer:
            made = init.function.load()(*(values[name] for name in init.takes))
            values.update(zip(init.gives, made if isinstance(made, tuple) else (made,), strict=True))
        return values

    def copy_arguments(self, inputs: dict[str, Any], blank: bool = False) -> dict[str, Any]:
        """The arguments for one call, by name. Arrays are copies, or with `blank` only have the same layout."""
        copy = np.empty_like if blank else np.copy
        values = {name: inputs[name] for name in self.arguments}
        return {name: copy(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}
