"""The options of `jit`."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    target: str | None = None
    strict: bool = False
    fastmath: bool = False
    cache: bool = True
    threads: int | None = None
    is_disabled: bool = field(default_factory=lambda: os.environ.get("SDFGJIT_DISABLE") == "1")

    def __post_init__(self) -> None:
        if self.target not in (None, "cpu"):
            raise ValueError(f"the target {self.target!r} is not available; the only one is 'cpu'")
        if self.threads is not None and (type(self.threads) is not int or not 1 <= self.threads < 2**16):
            raise ValueError(f"threads must be a positive integer or None, not {self.threads!r}")
