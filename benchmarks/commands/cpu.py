"""Time sdfgjit beside NumPy, Numba, DaCe and JAX, and validate every result against NumPy's.

The exit status is 1 if sdfgjit or NumPy failed on a kernel. A peer's failure is just a result.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from benchmarks.commands.options import (
    add_kernel_options,
    add_timing_options,
    names,
    positive,
    select_cases,
    select_frameworks,
    suite_name,
)
from benchmarks.commands.recording import empty_results, recording
from benchmarks.harness.case import Case, Port
from benchmarks.harness.errors import UsageError
from benchmarks.harness.frameworks import cpu_frameworks
from benchmarks.harness.results import NUMPY, Measurement, Results, is_ours, is_peer
from benchmarks.harness.roofline import measure_cpu_limits

_FRAMEWORKS = [framework.name for framework in cpu_frameworks()]
# Kernels compiled ahead together: enough to keep the cores busy, and few enough for their processes to fit in memory.
_BATCH_SIZE = 6
# A port this many times slower than another did not lose by noise.
_OUT_OF_REACH = 1.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernel_options(parser, preset="M", timeout=120.0, output="cpu")
    add_timing_options(parser, budget=0.5)
    add = parser.add_argument
    add("--frameworks", type=names, metavar="A,B", help=f"any of {', '.join(_FRAMEWORKS)} (default: all)")
    add("--jobs", type=positive, default=1, metavar="N", help="peers' ports to compile at once (default: 1)")
    add("--against", type=Path, metavar="JSON", help="run sdfgjit alone; show the others from this results.json")
    add("--ports-from", type=Path, metavar="JSON", help="skip the peers' ports that failed or clearly lost in this run")


def run(options: argparse.Namespace) -> int:
    cases = select_cases(options)
    known: dict[tuple[str, str], Measurement] = {}
    if options.ports_from:
        ranking = _load_matching(options.ports_from, options)
        cases = [_without_beaten_ports(case, ranking) for case in cases]
        known = _peer_failures(ranking)
    earlier = None
    if options.against:
        if options.against.resolve() == options.output / "results.json":
            raise UsageError(f"this run would overwrite {options.against}; choose another --output")
        earlier = _load_matching(options.against, options)

    wanted = set(options.frameworks or (filter(is_ours, _FRAMEWORKS) if earlier else _FRAMEWORKS))
    if not (earlier and all(earlier.get(case.name, NUMPY).seconds for case in cases)):
        wanted.add(NUMPY)  # There is no speed-up without it.
    frameworks = select_frameworks(cpu_frameworks(), wanted)
    results = empty_results(options, cases, frameworks)
    results.compile_jobs = options.jobs
    if earlier:
        known |= _borrow_columns(results, earlier)

    batch_size = _BATCH_SIZE if options.jobs > 1 else 1
    with recording(options, cases, results, compile_jobs=options.jobs, batch_size=batch_size, known=known) as runner:
        if any(map(is_ours, wanted)):
            runner.measure_limits(measure_cpu_limits)
        runner.benchmark(frameworks)
    return int(results.has_failed())


def _load_matching(path: Path, options: argparse.Namespace) -> Results:
    """The results of an earlier run, which must be of the same suite and preset."""
    earlier, suite, preset = Results.load(path), suite_name(options), options.preset
    if (earlier.suite, earlier.preset) != (suite, preset):
        raise UsageError(f"{path} is for {earlier.suite} at preset {earlier.preset}, not {suite} at preset {preset}")
    return earlier


def _borrow_columns(results: Results, earlier: Results) -> dict[tuple[str, str], Measurement]:
    """Adds to `results` the rivals that only the earlier run has, and returns their measurements."""
    origin = f"{earlier.date}, {earlier.machine['cpu']}, {earlier.machine['cores']}"
    borrowed = [name for name in earlier.frameworks if name not in results.frameworks and not is_ours(name)]
    results.stored = {name: earlier.stored.get(name, origin) for name in borrowed}
    results.versions = {name: earlier.versions[name] for name in borrowed if name in earlier.versions}
    results.frameworks = [name for name in _FRAMEWORKS if name in results.frameworks or name in borrowed]
    return {(kernel, name): earlier.get(kernel, name) for kernel in results.kernels for name in borrowed}


def _without_beaten_ports(case: Case, ranking: Results) -> Case:
    """A kernel with only the ports that may win. Compiling Numba's losing ones is the largest part of a full run."""

    def contenders(peer: str, ports: list[Port]) -> list[Port]:
        best = ranking.get(case.name, peer)
        limit = _OUT_OF_REACH * (best.seconds or math.inf)
        beaten = {variant for variant, seconds in best.ports.items() if (seconds or math.inf) > limit}
        return [port for port in ports if port.variant not in beaten]

    return replace(case, peer_ports={peer: contenders(peer, ports) for peer, ports in case.peer_ports.items()})


def _peer_failures(ranking: Results) -> dict[tuple[str, str], Measurement]:
    return {
        (kernel, name): replace(each, reason=f"{each.reason} (in the run of {ranking.date}; not tried again)")
        for kernel, row in ranking.kernels.items()
        for name, each in row.items()
        if is_peer(name) and each.reason
    }
