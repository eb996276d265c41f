"""Saves and loads images. The Python objects that one refers to stay out of the file."""

import io
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from sdfgjit.dispatch.cache.keys import Key
from sdfgjit.dispatch.cache.store import Store

Image = TypeVar("Image")


def cached_image(key: Key, store: Store, make: Callable[[], Image]) -> Image:
    image: Image = _loaded(store.get(key.text, lambda: _saved(make(), key)), key)
    return image


def _saved(image: object, key: Key) -> bytes:
    positions = {id(each): position for position, each in enumerate(key.objects)}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return positions.get(id(value))

    Pickler(file := io.BytesIO()).dump(image)
    return file.getvalue()


def _loaded(content: bytes, key: Key) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return key.objects[position]

    return Unpickler(io.BytesIO(content)).load()
