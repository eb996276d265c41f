"""The errors that the benchmarks report in one line, without a traceback."""


class UsageError(Exception):
    """A request that cannot be met: an unknown name, an unreadable file, or a missing device."""


class JobError(Exception):
    """An isolated job raised, crashed or ran out of time."""
