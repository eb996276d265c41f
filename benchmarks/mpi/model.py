"""Projects weak scaling from the byte formulas. It is a model: a message costs a latency, plus its bytes at a rate."""

import math

from benchmarks.mpi.sizes import PRODUCT, STENCIL

# Typical of a 100 Gbit/s fabric; the rate is one rank's share of its node's link.
LATENCY, BYTES_PER_SECOND = 2e-6, 2e9
RANKS = 2, 8, 64, 512


def efficiencies(stencil_seconds, product_seconds):
    """By program, for each of `RANKS`. It takes one rank's times, and assumes that nothing overlaps."""
    _, columns, steps = STENCIL
    sweep, block = stencil_seconds / (2 * steps), 8 * PRODUCT**2

    def halo(ranks):
        return LATENCY + min(ranks - 1, 2) * 8 * columns / BYTES_PER_SECOND

    def call(ranks):
        return 2 * math.log2(ranks) * LATENCY

    def panels(ranks):
        return ranks * math.log2(ranks) * LATENCY + 2 * block * (ranks - 1) / ranks / BYTES_PER_SECOND

    return {
        "stencil": [sweep / (sweep + halo(p) + call(p) / (2 * steps)) for p in RANKS],
        "product, right factor on every rank": [product_seconds / (product_seconds + call(p)) for p in RANKS],
        "product, both distributed": [product_seconds / (product_seconds + call(p) + panels(p)) for p in RANKS],
    }
