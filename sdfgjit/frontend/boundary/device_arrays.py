"""Arrays that belong to a target, such as those on a GPU. A trace sees only their headers, as those of NumPy arrays."""

from functools import lru_cache
from typing import Any

from sdfgjit.targets import CUDA, backend

_DLPACK_CUDA_DEVICES = (2, 13)
# A plug-in's own array class names its target in this attribute.
_OWN = "__sdfgjit_target__"


def home_of(value: Any) -> str | None:
    """The target that the value is an array of."""
    if (protocol := _protocol(type(value))) is None:  # type: ignore[arg-type]
        return None
    if protocol == "__dlpack_device__":
        return CUDA if value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES else None
    return getattr(value, _OWN) if protocol == _OWN else CUDA if hasattr(value, protocol) else None


def with_header(value: Any) -> Any:
    """The value itself, unless it is a target's array."""
    return backend(home).header(value) if (home := home_of(value)) else value


@lru_cache(maxsize=1024)
def _protocol(kind: type) -> str | None:
    return next((name for name in (_OWN, "__cuda_array_interface__", "__dlpack_device__") if hasattr(kind, name)), None)
