"""Runs one kernel at a small size on the current device, validates it, and compiles its source for a real GPU."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

import sdfgjit
from benchmarks import store
from benchmarks.case import Case
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.gpu.sizes import shrink
from benchmarks.gpu.traffic import Traffic, watching
from benchmarks.validation import Outputs, as_list
from sdfgjit_cuda.devices import current_device, nvrtc

ARCHITECTURE = "sm_90"


@dataclass(frozen=True)
class Checked:
    status: Literal["ok", "invalid", "spills", "fell back", "failed"]
    reason: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    kernels: int = 0
    registers: int = 0  # per thread, in the kernel that has the most
    spilled_bytes: int = 0
    traffic: Traffic | None = None
    callbacks: tuple[str, ...] = ()


def check_emulated(case: Case) -> Checked:
    """For a process of its own, since it changes the environment."""
    os.environ["SDFGJIT_CUDA_EMULATE"] = "1"
    return check(case)


def check(case: Case) -> Checked:
    """The counts are those of one call with NumPy's arrays."""
    data = store.compute(case := shrink(case))
    inputs = {name: data.inputs[name] for name in case.arguments}
    arguments = {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}
    kernel = sdfgjit.jit(target="cuda", strict=True, cache=False)(case.function.load())
    try:
        with watching(current_device()) as (traffic, sources):
            outputs = Outputs(as_list(kernel(*arguments.values())), arguments)
    except sdfgjit.UnsupportedError as error:
        return Checked("fell back", " ".join(str(error).split()), case.parameters)
    if not kernel.signatures:
        return Checked("fell back", "it ran as plain Python", case.parameters)

    usage = [item for source in sources for item in nvrtc.compile_cubin(source, ARCHITECTURE).usage.items()]
    wrong = FRAMEWORKS["sdfgjit"].check(case, data, outputs)
    spills = ", ".join(f"{name} spills {each.spilled_bytes} bytes" for name, each in usage if each.spilled_bytes)
    return Checked(
        status="invalid" if wrong else "spills" if spills else "ok",
        reason=wrong or spills or None,
        parameters=case.parameters,
        kernels=len(usage),
        registers=max((each.registers for _, each in usage), default=0),
        spilled_bytes=sum(each.spilled_bytes for _, each in usage),
        traffic=traffic,
        callbacks=tuple(map(str, kernel.explain(*inputs.values()).callbacks)),
    )
