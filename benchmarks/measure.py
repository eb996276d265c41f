"""Compiles, validates and times one port in the current process."""

import time
from collections.abc import Callable
from dataclasses import replace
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
# A call this long gains little from a warm-up, so the first call is one of its samples.
_LONG_CALL_SECONDS = 1.0
# Beyond this size a copy leaves no trace in the caches, and takes longer than most calls.
_HUGE_BYTES = 128 << 20


def measure(
    case: Case, framework: Framework, port: Port, data: Data, budget: float, wait: Callable[[], None] = lambda: None
) -> Measurement:
    """`wait` is called between compiling and the first call, and returns when the machine is free."""
    reused: dict[str, Any] = {}

    def fresh(name: str) -> Any:
        value = data.inputs[name]
        if not isinstance(value, np.ndarray):
            return value
        if value.nbytes < _HUGE_BYTES or name in data.changed:
            return framework.copy(value)
        if name not in reused:
            reused[name] = framework.copy(value)
        return reused[name]

    def fresh_arguments() -> dict[str, Any]:
        return {name: fresh(name) for name in case.arguments}

    framework.start()
    started = time.perf_counter()
    kernel = framework.compile(case, port, data.inputs)
    explicit_compile = time.perf_counter() - started
    wait()

    first, outputs = _timed_call(kernel, fresh_arguments())
    if reason := framework.check(case, data, outputs):
        return Measurement("invalid", port.variant, reason=reason)
    del outputs

    # Copying large arguments can take far longer than the call, so the whole series has a limit too.
    deadline = time.perf_counter() + 3 * budget
    arguments = fresh_arguments()
    _wait_until_idle()
    resident, kept = memory.reset_peak(), framework.kept_bytes()
    seconds, outputs = _timed_call(kernel, arguments)
    peak_bytes = memory.growth_since(resident)
    if peak_bytes is not None:
        peak_bytes += kept
    del arguments

    times = [first, seconds] if seconds > _LONG_CALL_SECONDS and first < 2 * seconds else [seconds]
    while len(times) < MIN_CALLS or (len(times) < MAX_CALLS and sum(times) < budget and time.perf_counter() < deadline):
        del outputs  # before the next copies are made
        seconds, outputs = _timed_call(kernel, fresh_arguments())
        times.append(seconds)
    if reason := framework.check(case, data, outputs):
        return Measurement("invalid", port.variant, reason=f"on a repeated call, {reason}")

    compile_seconds = None if framework.name == BASELINE else explicit_compile + max(0.0, first - min(times))
    found = Measurement("ok", port.variant, min(times), compile_seconds, peak_bytes, len(times))
    counts = framework.counts(kernel, list(outputs.arrays.values()))
    return replace(found, operations=counts.operations, footprint_bytes=counts.footprint) if counts else found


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
