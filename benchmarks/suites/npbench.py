"""Reads the kernels of an NPBench checkout (https://github.com/spcl/npbench), which stays unmodified."""

import json
from pathlib import Path

from benchmarks.harness.case import Case, Function, Initializer, Port, Tolerance
from benchmarks.harness.errors import UsageError

# File suffix by variant. Numba's object-mode ports are left out.
_PORT_SUFFIXES = {
    "numba": {"nopython": "numba_n", "parallel": "numba_np", "prange": "numba_npr"},
    "dace": {"auto_optimize": "dace"},
    "cupy": {"default": "cupy"},
    "jax": {"default": "jax", "library": "jax_lib"},
}


def load_cases(checkout: Path, preset: str) -> list[Case]:
    descriptions = sorted((checkout / "bench_info").glob("*.json"))
    if not descriptions:
        raise UsageError(f"{checkout} is not an NPBench checkout: it has no bench_info/*.json")
    return [_read_case(checkout.resolve(), path, preset) for path in descriptions]


def _read_case(checkout: Path, description: Path, preset: str) -> Case:
    info = json.loads(description.read_text())["benchmark"]
    if preset not in info["parameters"]:
        raise UsageError(f"{description.stem} has no preset {preset}")
    folder = checkout / "npbench" / "benchmarks" / info["relative_path"]

    def entry(suffix: str) -> Function:
        return Function(folder / f"{info['module_name']}_{suffix}.py", info["func_name"])

    initializer = None
    if init := info.get("init"):
        function = Function(folder / f"{info['module_name']}.py", init["func_name"])
        initializer = Initializer(function, tuple(init["input_args"]), tuple(init["output_args"]))
    return Case(
        name=description.stem,
        function=entry("numpy"),
        parameters=info["parameters"][preset],
        initializer=initializer,
        arguments=tuple(info["input_args"]),
        outputs=tuple(info.get("output_args", ())),
        tolerance=Tolerance(**{key: info[key] for key in ("rtol", "atol", "norm_error") if key in info}),
        peer_ports={
            peer: [Port(variant, entry(suffix)) for variant, suffix in suffixes.items() if entry(suffix).path.exists()]
            for peer, suffixes in _PORT_SUFFIXES.items()
        },
    )
