"""What the commands share: the types of their options, and how they end when interrupted."""

import argparse
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number of seconds")
    return float(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


@contextmanager
def kill_as_interrupt() -> Iterator[None]:
    """Takes a plain kill like Ctrl-C, so that the child processes and the scratch folder go too."""
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
