"""The target's options."""

import os
import re
from dataclasses import dataclass, field, fields


@dataclass(frozen=True)
class Settings:
    """The `target_options` of the FPGA target, checked and with their defaults."""

    platform: str | None = field(default_factory=lambda: os.environ.get("SDFGJIT_FPGA_PLATFORM"))
    clock_mhz: int = 300
    # The elements that a processing element takes in a cycle.
    vector_width: int = 4
    # The arrays are dealt out to these.
    banks: tuple[str, ...] = ("DDR[0]",)
    # The most elements in a row, and in a plane, that on-chip buffers are built for.
    longest_row: int = 8192
    largest_plane: int = 1 << 17
    # The processing elements of a systolic array, and the columns of the result that each one holds.
    systolic_elements: int = 8
    systolic_columns: int = 256

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.type is int and (type(value) is not int or value < 1):
                raise ValueError(f"{each.name} must be a positive integer, not {value!r}")
        if self.vector_width.bit_count() > 1 or self.vector_width > 64:
            raise ValueError(f"vector_width must be a power of two up to 64, not {self.vector_width}")
        if self.systolic_columns % self.vector_width:
            raise ValueError("systolic_columns must be a multiple of vector_width")
        if not isinstance(self.platform, str | None):
            raise ValueError(f"platform must be a name or a path, not {self.platform!r}")
        if not isinstance(self.banks, tuple | list) or not self.banks or not all(map(_is_bank, self.banks)):
            raise ValueError(f'banks must be a list such as ["DDR[0]", "HBM[0:3]"], not {self.banks!r}')
        object.__setattr__(self, "banks", tuple(self.banks))


def _is_bank(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[A-Za-z]\w*(\[\d+(:\d+)?\])?", name, re.ASCII))
