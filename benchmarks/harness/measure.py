"""Compiles, validates and times one port in the current process."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.harness import memory
from benchmarks.harness.case import Case, Port
from benchmarks.harness.frameworks import Framework, Kernel, Peer
from benchmarks.harness.inputs import Data
from benchmarks.harness.results import NUMPY, Measurement
from benchmarks.harness.shrinking import shrink
from benchmarks.harness.validation import Outputs, as_list

_LEAST_CALLS = 2
# On a GPU there are enough calls for an idle one to raise its clock.
_MOST_CPU_CALLS, _MOST_GPU_CALLS = 15, 100
# A call this long gains little from a warm-up, so the first call is one of its samples.
_LONG_CPU_SECONDS = 1.0
# A call this long is not repeated. A shorter one may have spent most of its time on growing the memory pool.
_LONG_GPU_SECONDS = 2.0


def measure(
    case: Case, framework: Framework, port: Port, data: Data, budget: float, wait: Callable[[], None] = lambda: None
) -> Measurement:
    """The best time of repeated calls, for about `budget` seconds. The first call and the last are validated.

    `wait` returns when this job has the machine to itself. On the CPU it comes before the first call, which counts
    towards the compile time. A GPU's time is scarcer, so there the first call is a warm-up that runs beside other jobs,
    and neither compile time nor memory is reported.
    """
    on_gpu = framework.device.is_gpu
    framework.start()
    started = time.perf_counter()
    kernel = framework.compile(case, port, data.inputs)
    explicit_compile = time.perf_counter() - started
    if not on_gpu:
        wait()

    calls = _Calls(case, framework, kernel, data)
    every_array = data.reference.arrays
    if framework.warms_up_small:
        tiny = replace(data, inputs=shrink(case, enough=0).make_inputs())
        first = _Calls(case, framework, kernel, tiny).call()
    else:
        first = calls.call()
        # Downloads are slow, so from a GPU the unchanged arrays are fetched only once, and only for sdfgjit.
        if reason := calls.check(data.changed if on_gpu and isinstance(framework, Peer) else every_array):
            return Measurement("invalid", port.variant, reason=reason)
    counts = framework.counts(kernel, case, data.inputs)
    if on_gpu:
        wait()

    # Copying large arguments can take far longer than the call, so the whole series has a limit too.
    deadline = time.perf_counter() + 3 * budget
    if on_gpu:
        seconds, peak_bytes = calls.call(), None
        times, most = [seconds], _MOST_GPU_CALLS
        least = 1 if seconds > _LONG_GPU_SECONDS else _LEAST_CALLS
    else:
        seconds, peak_bytes = calls.call_with_peak_memory()
        times = [first, seconds] if seconds > _LONG_CPU_SECONDS and first < 2 * seconds else [seconds]
        least, most = _LEAST_CALLS, _MOST_CPU_CALLS
    while len(times) < least or (len(times) < most and sum(times) < budget and time.perf_counter() < deadline):
        times.append(calls.call())
    if reason := calls.check(data.changed if on_gpu else every_array):
        return Measurement("invalid", port.variant, reason=f"on a repeated call, {reason}")

    best = min(times)
    compile_seconds = None if on_gpu or framework.name == NUMPY else explicit_compile + max(0.0, first - best)
    found = Measurement("ok", port.variant, best, compile_seconds, peak_bytes, len(times))
    return replace(found, operations=counts.operations, footprint_bytes=counts.footprint) if counts else found


class _Calls:
    """Calls a compiled kernel with fresh arguments on its device, and keeps the last call's outputs to be checked."""

    def __init__(self, case: Case, framework: Framework, kernel: Kernel, data: Data) -> None:
        self._case, self._framework, self._kernel, self._data = case, framework, kernel, data
        self._device = framework.device
        self._suppliers = {
            name: self._device.supplier(data.inputs[name], name in data.changed)
            for name in case.arguments
            if isinstance(data.inputs[name], np.ndarray)
        }
        self._outputs = Outputs([], {})

    def call(self) -> float:
        """The seconds of one call."""
        return self._time(self._fresh_arguments())

    def call_with_peak_memory(self) -> tuple[float, int | None]:
        """The seconds of one call, and the bytes of the host's memory that it needs, if they can be measured."""
        arguments = self._fresh_arguments()
        _wait_until_idle()
        resident, kept = memory.reset_peak(), self._framework.kept_bytes()
        seconds = self._time(arguments)
        return seconds, None if resident is None or kept is None else memory.growth_since(resident) + kept

    def check(self, names: Collection[str]) -> str | None:
        """Why the last call's results, or its array arguments among `names`, are not NumPy's."""
        returned = [self._device.fetch(value) for value in self._outputs.returned]
        arrays = {name: self._device.fetch(self._outputs.arrays[name]) for name in names}
        expected = replace(self._data, reference=self._data.reference.only(names))
        return self._framework.check(self._case, expected, Outputs(returned, arrays))

    def _fresh_arguments(self) -> dict[str, Any]:
        self._outputs = Outputs([], {})  # Frees the last call's arrays before the next copies are made.
        inputs, suppliers = self._data.inputs, self._suppliers
        return {name: suppliers[name]() if name in suppliers else inputs[name] for name in self._case.arguments}

    def _time(self, arguments: dict[str, Any]) -> float:
        kernel, values, synchronize = self._kernel, list(arguments.values()), self._device.synchronize
        synchronize()
        started = time.perf_counter()
        result = kernel(*values)
        synchronize()
        seconds = time.perf_counter() - started
        self._outputs = Outputs(as_list(result), arguments)
        return seconds


def _wait_until_idle(interval: float = 0.02, attempts: int = 15) -> None:
    """Waits for OpenBLAS's and OpenMP's threads, which spin after their work and take cores from any other pool."""
    for _ in range(attempts):
        used = time.process_time()
        time.sleep(interval)
        if time.process_time() - used < interval / 10:
            return
