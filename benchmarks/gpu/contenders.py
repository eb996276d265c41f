"""The frameworks that run on the GPU."""

import os
from dataclasses import dataclass
from typing import Any

from benchmarks.case import Case, Port
from benchmarks.frameworks import Framework, Jax, Kernel, Peer, Sdfgjit
from benchmarks.gpu.arrays import Arrays, Gpu, JaxArrays

OURS = "sdfgjit"


@dataclass(frozen=True)
class Contender:
    framework: Framework
    arrays: Arrays
    # Whether a call on tiny arrays compiles what any later call needs.
    warms_up_small: bool = False


class Cupy(Peer):
    def compile(self, case: Case, port: Port, inputs: dict[str, Any]) -> Kernel:
        import cupy

        function = port.function.load()
        if port.plain:
            function.__globals__["np"] = cupy
        return function


class JaxOnGpu(Jax):
    platform = "cuda"

    def start(self) -> None:
        # It would otherwise claim most of the memory, which the others need too.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")  # float32, as the others, and not TF32
        super().start()


def contenders(gpu: Gpu) -> dict[str, Contender]:
    return {
        OURS: Contender(Sdfgjit(OURS, fastmath=False, target="cuda"), gpu),
        "cupy": Contender(Cupy("cupy"), gpu, warms_up_small=True),
        "jax": Contender(JaxOnGpu("jax"), JaxArrays()),
    }
