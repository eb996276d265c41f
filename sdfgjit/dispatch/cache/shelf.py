"""The cache, for what other layers keep in it."""

import hashlib
from collections.abc import Callable

from sdfgjit.cpu.runtime import native
from sdfgjit.dispatch.cache.keys import versions
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.passes.debugging import bypasses_cache


class VersionedShelf:
    """The entries of the default store that these versions of the software have written."""

    def read(self, key: str) -> bytes | None:
        return Store.default().read(_versioned(key))

    def write(self, key: str, content: bytes) -> None:
        Store.default().write(_versioned(key), content)


def keep_runtime() -> None:
    """Have the native runtime loaded from the cache, when a program first needs it."""
    native.use_cache(_runtime_code)


def _runtime_code(key: str, make: Callable[[], bytes]) -> bytes:
    return make() if bypasses_cache() else Store.default().get(_versioned(key), make)


def _versioned(key: str) -> str:
    return hashlib.sha256(repr((versions(), key)).encode()).hexdigest()
