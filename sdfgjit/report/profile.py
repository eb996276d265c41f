"""The result of `profile()`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sdfgjit.errors import SourceLine


@dataclass(frozen=True, repr=False)
class Profile:
    """What `profile()` returns: the `result`, and the `seconds` of each line or fused group, longest first."""

    seconds: Mapping[tuple[SourceLine, ...], float]
    result: Any

    def __repr__(self) -> str:
        total, rows = sum(self.seconds.values()), []
        for lines, seconds in self.seconds.items():
            figures = f"{1e3 * seconds:10.3f} ms {seconds / (total or 1):6.1%}  "
            rows += [f"{' ' * len(figures) if k else figures}{line}: {line.text}" for k, line in enumerate(lines)]
        return "\n".join([*rows, f"{1e3 * total:10.3f} ms in compiled code and its callbacks"])
