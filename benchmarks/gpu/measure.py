"""Warms up, validates and times one port on the GPU, in the current process."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.case import Case, Port
from benchmarks.frameworks import Kernel, Peer
from benchmarks.gpu.arrays import Arrays
from benchmarks.gpu.contenders import Contender
from benchmarks.gpu.sizes import shrink
from benchmarks.results import Measurement
from benchmarks.store import Data
from benchmarks.validation import Outputs, as_list

# Enough for an idle GPU to raise its clock.
_MOST_CALLS = 100
_LONG_CALL_SECONDS = 2.0


def measure(
    case: Case, contender: Contender, port: Port, data: Data, budget: float, wait: Callable[[], None] = lambda: None
) -> Measurement:
    """`wait` is called after the warm-up, and returns when the GPU is free."""
    framework, arrays = contender.framework, contender.arrays
    framework.start()
    kernel = framework.compile(case, port, data.inputs)
    placed = _placed(arrays, case, data.inputs)

    def call() -> tuple[float, Outputs]:
        fresh = {name: arrays.duplicate(value) if name in data.changed else value for name, value in placed.items()}
        return _timed_call(kernel, arrays, fresh)

    def check(outputs: Outputs, names: Collection[str]) -> str | None:
        expected = Outputs(data.reference.returned, {name: data.reference.arrays[name] for name in names})
        on_host = {name: arrays.fetch(outputs.arrays[name]) for name in names}
        return framework.check(
            case, replace(data, reference=expected), Outputs(list(map(arrays.fetch, outputs.returned)), on_host)
        )

    if contender.warms_up_small:
        _timed_call(kernel, arrays, _placed(arrays, case, shrink(case, enough=0).make_inputs()))
    elif reason := check(call()[1], data.changed if isinstance(framework, Peer) else data.reference.arrays):
        return Measurement("invalid", port.variant, reason=reason)
    # Only the layouts matter for these, and untouched pages cost nothing.
    blank = [np.empty_like(x) if isinstance(x := data.inputs[name], np.ndarray) else x for name in case.arguments]
    counts = framework.counts(kernel, blank)
    wait()

    deadline = time.perf_counter() + budget
    seconds, outputs = call()
    times = [seconds]
    # A short first call may have spent most of its time on growing the memory pool.
    least = 1 if seconds > _LONG_CALL_SECONDS else 2
    while len(times) < least or (len(times) < _MOST_CALLS and time.perf_counter() < deadline):
        del outputs  # before the next copies are made
        seconds, outputs = call()
        times.append(seconds)
    if reason := check(outputs, data.changed):
        return Measurement("invalid", port.variant, reason=f"on a timed call, {reason}")
    found = Measurement("ok", port.variant, min(times), calls=len(times))
    return replace(found, operations=counts.operations, footprint_bytes=counts.footprint) if counts else found


def _placed(arrays: Arrays, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
    values = {name: inputs[name] for name in case.arguments}
    return {name: arrays.put(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}


def _timed_call(kernel: Kernel, arrays: Arrays, arguments: dict[str, Any]) -> tuple[float, Outputs]:
    values = list(arguments.values())
    arrays.synchronize()
    started = time.perf_counter()
    result = kernel(*values)
    arrays.synchronize()
    return time.perf_counter() - started, Outputs(as_list(result), arguments)
