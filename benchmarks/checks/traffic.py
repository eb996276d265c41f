"""Counts what a program asks of its CUDA device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import Mock, patch

from sdfgjit_cuda.devices.interface import Device, Launcher, Module

_WATCHED = ("build", "upload", "download", "routine", "end_capture")


@dataclass
class Traffic:
    """The requests to a device. Copies of scalars and of the error status count, as do those of arrays."""

    launches: int = 0  # by the host, so one that a graph records counts once
    replays: int = 0
    library_calls: int = 0  # to cuBLAS and cuSOLVER
    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0


@contextmanager
def watching(device: Device) -> Iterator[tuple[Traffic, list[str]]]:
    """Yields the counts and the sources that are built, which are complete once the block ends.

    Launches count only in the modules that are loaded meanwhile.
    """
    traffic, sources = Traffic(), list[str]()
    load = device.load
    spies = {name: Mock(wraps=getattr(device, name)) for name in _WATCHED}
    # The target looks its device up for itself, so the methods are replaced on that very object.
    with patch.multiple(device, load=lambda binary: _CountingModule(load(binary), traffic), **spies):
        yield traffic, sources
    calls = {name: [call.args for call in spy.call_args_list] for name, spy in spies.items()}
    sources += [source for source, _ in calls["build"]]
    traffic.replays = sum(replays for (replays,) in calls["end_capture"])
    traffic.library_calls = len(calls["routine"])
    traffic.uploads = len(calls["upload"])
    traffic.uploaded_bytes = sum(source.nbytes for _, source in calls["upload"])
    traffic.downloads = len(calls["download"])
    traffic.downloaded_bytes = sum(target.nbytes for target, _ in calls["download"])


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
