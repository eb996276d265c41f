"""Compiles, validates and times one port in the current process."""

import time
from typing import Any

import numpy as np

from benchmarks import memory
from benchmarks.case import Case, Port
from benchmarks.frameworks import BASELINE, Framework, Kernel
from benchmarks.results import Measurement
from benchmarks.store import Data
from benchmarks.validation import Outputs, as_list

MIN_CALLS = 2
MAX_CALLS = 15


def measure(case: Case, framework: Framework, port: Port, data: Data, budget: float) -> Measurement:
    def fresh_arguments() -> dict[str, Any]:
        values = {name: data.inputs[name] for name in case.arguments}
        return {name: framework.copy(v) if isinstance(v, np.ndarray) else v for name, v in values.items()}

    framework.start()
    started = time.perf_counter()
    kernel = framework.compile(case, port, data.inputs)
    explicit_compile = time.perf_counter() - started

    first, outputs = _timed_call(kernel, fresh_arguments())
    if reason := framework.check(case, data, outputs):
        return Measurement("invalid", port.variant, reason=reason)
    del outputs

    # Copying large arguments can take far longer than the call, so the whole series has a limit too.
    deadline = time.perf_counter() + 3 * budget
    arguments = fresh_arguments()
    _wait_until_idle()
    resident = memory.reset_peak()
    seconds, outputs = _timed_call(kernel, arguments)
    peak_bytes = memory.growth_since(resident)
    del arguments

    times = [seconds]
    while len(times) < MIN_CALLS or (len(times) < MAX_CALLS and sum(times) < budget and time.perf_counter() < deadline):
        del outputs  # before the next copies are made
        seconds, outputs = _timed_call(kernel, fresh_arguments())
        times.append(seconds)
    if reason := framework.check(case, data, outputs):
        return Measurement("invalid", port.variant, reason=f"on a repeated call, {reason}")

    compile_seconds = None if framework.name == BASELINE else explicit_compile + max(0.0, first - min(times))
    return Measurement("ok", port.variant, min(times), compile_seconds, peak_bytes, len(times))


def _timed_call(kernel: Kernel, arguments: dict[str, Any]) -> tuple[float, Outputs]:
    values = list(arguments.values())
    started = time.perf_counter()
    result = kernel(*values)
    seconds = time.perf_counter() - started
    return seconds, Outputs(as_list(result), arguments)


def _wait_until_idle(interval: float = 0.02, attempts: int = 15) -> None:
    """OpenBLAS and OpenMP threads spin after their work is done, taking cores from any other thread pool."""
    for _ in range(attempts):
        used = time.process_time()
        time.sleep(interval)
        if time.process_time() - used < interval / 10:
            return
