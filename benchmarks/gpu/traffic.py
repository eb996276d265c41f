"""Counts what a program asks of its device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np

from sdfgjit_cuda.devices.interface import Device, Launcher, Module


@dataclass
class Traffic:
    launches: int = 0  # by the host, so one that a graph records counts once
    replays: int = 0
    library_calls: int = 0
    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0


@contextmanager
def watching(device: Device) -> Iterator[tuple[Traffic, list[str]]]:
    """Gives the counts, and the sources that are built. Only modules loaded meanwhile have their launches counted."""
    traffic, sources = Traffic(), list[str]()
    real = {name: getattr(device, name) for name in ("build", "load", "upload", "download", "routine", "end_capture")}

    def build(source: str, kernels: Sequence[str]) -> bytes:
        sources.append(source)
        return real["build"](source, kernels)

    def load(binary: bytes) -> Module:
        return _CountingModule(real["load"](binary), traffic)

    def upload(address: int, source: np.ndarray) -> None:
        traffic.uploads += 1
        traffic.uploaded_bytes += source.nbytes
        real["upload"](address, source)

    def download(target: np.ndarray, address: int) -> None:
        traffic.downloads += 1
        traffic.downloaded_bytes += target.nbytes
        real["download"](target, address)

    def routine(name: str, arguments: Sequence[Any]) -> None:
        traffic.library_calls += 1
        real["routine"](name, arguments)

    def end_capture(replays: int) -> None:
        traffic.replays += replays
        real["end_capture"](replays)

    # The target looks its device up for itself, so the methods are replaced on that very object.
    counting: dict[str, Any] = {each.__name__: each for each in (build, load, upload, download, routine, end_capture)}
    with patch.multiple(device, **counting):
        yield traffic, sources


@dataclass(frozen=True)
class _CountingModule:
    module: Module
    traffic: Traffic

    def kernel(self, name: str, signature: str) -> Launcher:
        real = self.module.kernel(name, signature)

        def launch(*arguments: Any) -> None:
            self.traffic.launches += 1
            real(*arguments)

        return launch
