"""Functions that mean something to the tracer, and behave plainly everywhere else."""


def prange(*bounds: int) -> range:
    """`range`, with leave to regroup the loop's floating-point reductions so that it can run in parallel."""
    return range(*bounds)
