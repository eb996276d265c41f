"""Functions and classes that mean something to the tracer, and behave plainly everywhere else."""

from typing import Any


def prange(*bounds: int) -> range:
    """Return a `range` whose loop may have its floating-point reductions regrouped, so that it can run in parallel."""
    return range(*bounds)


class Jitted:
    """The base of what `jit` returns, for the layers below it: a callable that does what `traced_function` does."""

    __slots__ = ()
    py_func: Any
    traced_function: Any
    options: Any
    declared_signatures: Any
    # What gives it Numba's meaning, or None if it has Python's.
    numba_meaning: Any

    @property
    def numba_function(self) -> Any:
        """What stands for it in Numba's type inference, or None if it has Python's meaning. This imports Numba."""
        return self.numba_meaning and self.numba_meaning.in_numba


class Frozen:
    """An object whose attributes never change, so that tracing takes the numbers among them as constants."""
