"""The target "cuda", as `sdfgjit.targets.Backend` describes it. A warm cache needs neither optimizer nor printer."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from sdfgjit.cpu.machine import host
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key, stamp
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.dispatch.compiler import compiling
from sdfgjit.errors import DeviceUnavailable
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Invocation
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.interface import Device
from sdfgjit_cuda.runtime.headers import foreign_header
from sdfgjit_cuda.runtime.program import DeviceImage, DeviceProgram

S = TypeVar("S", bound=SDFG)


def availability() -> str:
    try:
        return current_device().architecture
    except DeviceUnavailable as error:
        return str(error).splitlines()[0]


def check() -> None:
    current_device()


def register_expansions() -> None:
    import_module("sdfgjit_cuda.library")


def optimize(sdfg: S, fastmath: bool) -> S:
    from sdfgjit_cuda.passes import pipeline

    return pipeline.optimize(sdfg, fastmath)


def generate_code(optimized: SDFG, fastmath: bool) -> dict[str, str]:
    from sdfgjit.cpu import compilation
    from sdfgjit_cuda.code.host import host_program
    from sdfgjit_cuda.code.kernels import Source

    source = Source(optimized, fastmath)
    return {
        "kernels.cu": source.text,
        "host.ll": compilation.generate_code(host_program(optimized, source))["program.ll"],
    }


def describe(optimized: SDFG, symbols: Mapping[str, int]) -> str:
    from sdfgjit_cuda import report

    return report.describe(optimized, symbols)


def program(sdfg: SDFG, fastmath: bool, cache: bool) -> DeviceProgram:
    return DeviceProgram(partial(_image, sdfg, fastmath, cache))


def header(array: Any) -> NDArray[Any]:
    return foreign_header(current_device(), array)


def _image(sdfg: SDFG, fastmath: bool, cache: bool, device: Device) -> DeviceImage:
    with compiling():
        make = partial(_compile, sdfg, fastmath, device)
        key = partial(Key, sdfg, host(), fastmath, (device.architecture, stamp(Path(__file__).parent)))
        return cached_image(key(), Store.default(), make) if cache else make()


def _compile(sdfg: SDFG, fastmath: bool, device: Device) -> DeviceImage:
    from sdfgjit.cpu.compilation import compile_image
    from sdfgjit_cuda.code.host import host_program
    from sdfgjit_cuda.code.kernels import Source

    source = Source(sdfg := optimize(sdfg, fastmath), fastmath)
    kernels = [(entry.name, entry.signature) for entry in source.entries.values()]
    binary = device.build(source.text, [name for name, _ in kernels]) if kernels else b""
    shares_results = any(isinstance(node, Invocation) and node.shared for node in walk(sdfg.bodies))
    image = compile_image(host_program(sdfg, source), fastmath)
    return DeviceImage(image, binary, kernels, source.failures, source.state_bytes, shares_results)
