"""Copies to a GPU whose sources may change at once. CUDA may read a source, pageable or pinned, much later."""

from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Up to here, private copies of the sources are cheaper than a wait.
_MOST_STAGED_BYTES, _MOST_STAGED_COPIES = 1 << 20, 256


class Uploads:
    """The uploads to one GPU that may still be under way.

    A small upload reads a private copy, which is kept until its stream has been waited for. A large one waits.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._staged: list[tuple[Any, NDArray[np.uint8]]] = []  # Each with its stream.
        self._staged_bytes = 0

    def start(self, target: Any, source: NDArray[np.uint8], stream: Any) -> None:
        """Queue a copy to `target`, which is a memory pointer of CuPy's, on the current `stream`."""
        if source.size > _MOST_STAGED_BYTES:
            target.copy_from_host_async(source.ctypes.data, source.size)
            self.wait_for(stream)
            return
        private = source.copy()
        target.copy_from_host_async(private.ctypes.data, private.size)
        with self._lock:
            self._staged.append((stream, private))
            self._staged_bytes += private.size
            is_full = self._staged_bytes > _MOST_STAGED_BYTES or len(self._staged) > _MOST_STAGED_COPIES
            oldest = self._staged[0][0]
        if is_full:
            self.wait_for(oldest)

    def wait_for(self, stream: Any) -> None:
        """Wait for the stream's work, and let go of the copies that it has read."""
        with self._lock:
            done = [private for own, private in self._staged if own.ptr == stream.ptr]
        stream.synchronize()
        released = set(map(id, done))
        with self._lock:
            self._staged = [(own, private) for own, private in self._staged if id(private) not in released]
            self._staged_bytes = sum(private.size for _, private in self._staged)
