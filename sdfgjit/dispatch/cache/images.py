"""Saves and loads compiled code. The Python objects that it refers to stay out of the file."""

import io
import pickle
from collections.abc import Callable
from typing import Any

from sdfgjit.dispatch.cache.keys import Key
from sdfgjit.dispatch.cache.store import Store


def cached_image(key: Key, store: Store, make: Callable[[], Any]) -> Any:
    """Return the code under a key, which `make` compiles if the store lacks it."""
    return _loaded(store.get(key.text, lambda: _saved(make(), key)), key)


def _saved(image: object, key: Key) -> bytes:
    """Return the pickled code, with a position in place of each of the key's objects."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return key.position(value)

    file = io.BytesIO()
    Pickler(file).dump(image)
    return file.getvalue()


def _loaded(content: bytes, key: Key) -> Any:
    """Return the unpickled code, with this process's objects in their places."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return key.objects[position]

    return Unpickler(io.BytesIO(content)).load()
