"""The least time in which this machine could run a kernel."""

from dataclasses import dataclass

from benchmarks.frameworks import OURS
from benchmarks.results import Results


@dataclass(frozen=True)
class Floor:
    seconds: float
    limit: str


def floor(results: Results, kernel: str) -> Floor | None:
    """None without counts, and where a framework was faster, which shows that the figure is no lower bound."""
    counted = (results.get(kernel, name) for name in OURS)
    counts = next((each for each in counted if each.operations is not None), None)
    if not (results.limits and counts) or counts.operations is None:
        return None
    limits, peaks = results.limits, results.limits.operations_per_second
    # The call may find as much of its data in the caches as they hold, or leave it there.
    moving = max(0, counts.footprint_bytes - limits.cache_bytes) / limits.bytes_per_second
    computing = sum(number / peaks[dtype] for dtype, number in counts.operations.items() if dtype in peaks)
    found = Floor(moving, "memory") if moving > computing else Floor(computing, "arithmetic")
    fastest = min(each.seconds for each in results.kernels[kernel].values() if each.seconds)
    return found if 0 < found.seconds <= fastest else None
