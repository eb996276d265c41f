"""The cache, for what other layers keep in it."""

import hashlib

from sdfgjit.dispatch.cache.keys import versions
from sdfgjit.dispatch.cache.store import Store


class VersionedShelf:
    """The entries of the default store that these versions of the software have written."""

    def read(self, key: str) -> bytes | None:
        return Store.default().read(_versioned(key))

    def write(self, key: str, content: bytes) -> None:
        Store.default().write(_versioned(key), content)


def _versioned(key: str) -> str:
    return hashlib.sha256(repr((versions(), key)).encode()).hexdigest()
