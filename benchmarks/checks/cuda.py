"""Runs a kernel on the current CUDA device, and compiles the same source for a real GPU."""

from dataclasses import asdict, replace

from benchmarks.checks.common import Checked, explain, run_once
from benchmarks.checks.traffic import watching
from benchmarks.harness import inputs
from benchmarks.harness.case import Case
from benchmarks.harness.shrinking import shrink
from sdfgjit_cuda.devices import current_device, nvrtc

ARCHITECTURE = "sm_90"


def check(case: Case) -> Checked:
    """The outcome, with the registers and the device's traffic for one call. A spill fails."""
    case = shrink(case)
    data = inputs.compute(case)
    with watching(current_device()) as (traffic, sources):
        checked, kernel = run_once(case, data, "cuda")
    if checked.status == "fell back":
        return checked

    usage = [item for source in sources for item in nvrtc.compile_cubin(source, ARCHITECTURE).usage.items()]
    spills = [f"{name} spills {each.spilled_bytes} bytes" for name, each in usage if each.spilled_bytes]
    if spills and checked.status == "ok":
        checked = replace(checked, status="spills", reason=", ".join(spills))
    callbacks = dict.fromkeys(map(str, explain(kernel, case, data).callbacks))
    figures = {
        "kernels": len(usage),
        "registers": max((each.registers for _, each in usage), default=0),
        "spilled_bytes": sum(each.spilled_bytes for _, each in usage),
        **asdict(traffic),
        "callbacks": ", ".join(callbacks),
    }
    return replace(checked, figures=figures)
