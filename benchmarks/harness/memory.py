"""How far the resident set grows during a call. It needs Linux."""

import ctypes
import gc
import re
from pathlib import Path


def reset_peak() -> int | None:
    """Restarts the kernel's high-water mark, and returns it in bytes. Returns None where that is impossible."""
    gc.collect()
    try:
        # Without this, a call would reuse pages freed by the compiler or by the last call, and seem to need none.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (AttributeError, OSError):
        return None
    return _peak()


def growth_since(start: int) -> int:
    return max(0, _peak() - start)


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])
