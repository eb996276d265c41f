"""Projects weak scaling to jobs that are too large to measure here.

The model adds the cost of the messages to one rank's measured time. A message costs a latency, plus its bytes at a
fixed rate, and there is no overlap, contention or noise. The bytes are those that `explain()` gives for P ranks:
`16 * columns * (P - 1)` for a sweep of the stencil, and `8 * rows * columns * (P - 1)` for a distributed right factor,
which keeps its size.
"""

import math

from benchmarks.suites.mpi.sizes import PRODUCT, STENCIL

# Typical of a 100 Gbit/s fabric; the rate is one rank's share of its node's link.
LATENCY, BYTES_PER_SECOND = 2e-6, 2e9
RANKS = 2, 8, 64, 512


def efficiencies(stencil_seconds: float, product_seconds: float) -> dict[str, dict[int, float]]:
    """The projected efficiency by program and number of ranks, from the times on one rank."""
    block_bytes = 8 * PRODUCT**2

    def call(ranks: int) -> float:
        return 2 * math.log2(ranks) * LATENCY

    def halos(ranks: int) -> float:
        sweep = LATENCY + min(ranks - 1, 2) * 8 * STENCIL.columns / BYTES_PER_SECOND
        return 2 * STENCIL.steps * sweep

    def panels(ranks: int) -> float:
        return ranks * math.log2(ranks) * LATENCY + 2 * block_bytes * (ranks - 1) / ranks / BYTES_PER_SECOND

    return {
        "stencil": {p: stencil_seconds / (stencil_seconds + call(p) + halos(p)) for p in RANKS},
        "product, right factor on every rank": {p: product_seconds / (product_seconds + call(p)) for p in RANKS},
        "product, both distributed": {p: product_seconds / (product_seconds + call(p) + panels(p)) for p in RANKS},
    }
