"""Timing within one process, for measurements that are too small to need isolated jobs."""

import math
import time
from collections.abc import Callable, Sequence


def best_times(
    calls: Sequence[Callable[[], object]], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The least seconds of each call. The calls take turns, so that a busy machine slows them all alike."""
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for position, call in enumerate(calls):
            start = clock()
            call()
            best[position] = min(best[position], clock() - start)
    return best
