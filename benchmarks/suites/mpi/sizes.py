"""The sizes for one rank."""

from typing import NamedTuple


class Grid(NamedTuple):
    rows: int
    columns: int
    steps: int


STENCIL = Grid(384, 256, 200)  # Its two arrays take 1.5 MiB, which stays in a server's cache.
SOLVER = Grid(256, 256, 200)
PRODUCT = 1024  # the side of each factor
REDUCTIONS = 20_000
