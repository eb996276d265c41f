"""Arrays in a GPU's memory. A trace sees only their headers, as those of NumPy arrays."""

from functools import lru_cache
from typing import Any

from sdfgjit.targets import CUDA, backend

_DLPACK_CUDA_DEVICES = (2, 13)


def is_on_gpu(value: Any) -> bool:
    if (protocol := _protocol(type(value))) == "__dlpack_device__":  # type: ignore[arg-type]
        return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return protocol is not None and hasattr(value, protocol)


def with_header(value: Any) -> Any:
    """The value itself, unless it is on a GPU."""
    return backend(CUDA).header(value) if is_on_gpu(value) else value


@lru_cache(maxsize=1024)
def _protocol(kind: type) -> str | None:
    return next((name for name in ("__cuda_array_interface__", "__dlpack_device__") if hasattr(kind, name)), None)
