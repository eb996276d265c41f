"""What the transformations may know about the machine and the options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    l1_bytes: int
    l2_bytes: int
    fastmath: bool = False
