"""Arrays that are addressed at their full size, while only the pages that a rank touches take memory."""

import math
import mmap
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.ir.data import DType

# Python names this flag only from 3.13 on. Without it, Linux refuses a mapping that is larger than the memory.
_NO_RESERVATION = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
# Up to here, an ordinary allocation is granted.
LARGEST_ALLOCATION = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2


def reserve(dtype: DType, *shape: int) -> tuple[NDArray[Any]]:
    """Return, in a tuple, an array of zeros whose pages take no memory until they are touched."""
    size = max(math.prod(shape) * dtype.itemsize, 1)
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVATION)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"unable to reserve {size} bytes of addresses: {error}") from None
    return (np.ndarray(shape, dtype, pages),)
