"""Decides which kernels and frameworks a command line asks for. A bad request raises ValueError."""

import argparse
import math
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from benchmarks import builtin, machine, npbench
from benchmarks.case import Case, Port
from benchmarks.frameworks import BASELINE, FRAMEWORKS, OURS, PEERS
from benchmarks.results import Measurement, Results

# A port this many times slower than another did not lose by noise.
_OUT_OF_REACH = 1.5


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    measured: list[str]
    results: Results  # without kernels as yet
    earlier: Results | None
    failures: dict[tuple[str, str], Measurement]  # by kernel and peer: those that are not tried again


def make_plan(options: argparse.Namespace) -> Plan:
    suite = "NPBench" if options.npbench else "Built-in"
    cases = select_cases(options.npbench, options.preset, options.kernels or ())
    failures = {}
    if options.ports_from:
        ranking = _load_matching(options.ports_from, suite, options.preset)
        cases = [_keep_contenders(case, ranking) for case in cases]
        failures = _peer_failures(ranking)
    earlier = None
    if options.against:
        if options.against.resolve() == (options.output / "results.json").resolve():
            raise ValueError(f"this run would overwrite {options.against}; choose another --output")
        earlier = _load_matching(options.against, suite, options.preset)

    wanted = set(options.frameworks or (OURS if earlier else FRAMEWORKS))
    _reject_unknown("framework", wanted, FRAMEWORKS)
    if not (earlier and all(earlier.get(case.name, BASELINE).seconds for case in cases)):
        wanted.add(BASELINE)  # there is no speed-up without it
    measured = [name for name in FRAMEWORKS if name in wanted and _available(name)]

    stored = {}
    if earlier:
        origin = f"{earlier.date}, {earlier.machine['cpu']}, {earlier.machine['cores']}"
        names = [name for name in earlier.frameworks if name not in measured and name not in OURS]
        stored = {name: earlier.stored.get(name, origin) for name in names}
    versions = machine.versions(FRAMEWORKS[name].package for name in measured)
    results = Results(
        suite=suite,
        preset=options.preset,
        date=datetime.now().astimezone().isoformat(" ", "minutes"),
        machine=machine.describe(),
        versions=versions | ({name: earlier.versions[name] for name in stored} if earlier else {}),
        frameworks=[name for name in FRAMEWORKS if name in measured or name in stored],
        stored=stored,
        compile_jobs=options.compile_jobs,
    )
    return Plan(cases, measured, results, earlier, failures)


def select_cases(checkout: Path | None, preset: str, names: Collection[str]) -> list[Case]:
    """NPBench's kernels or else the built-in ones: those named, or all."""
    cases = npbench.load_cases(checkout, preset) if checkout else builtin.load_cases(preset)
    _reject_unknown("kernel", names, [case.name for case in cases])
    return [case for case in cases if not names or case.name in names]


def _load_matching(path: Path, suite: str, preset: str) -> Results:
    earlier = Results.load(path)
    if (earlier.suite, earlier.preset) != (suite, preset):
        raise ValueError(f"{path} is for {earlier.suite} at preset {earlier.preset}, not {suite} at preset {preset}")
    return earlier


def _keep_contenders(case: Case, ranking: Results) -> Case:
    """Compiling Numba's losing variants is the largest part of a full run, so drop those that cannot win."""

    def contenders(peer: str, ports: list[Port]) -> list[Port]:
        best = ranking.get(case.name, peer)
        if best.reason:
            return []
        limit = _OUT_OF_REACH * (best.seconds or math.inf)
        beaten = {variant for variant, seconds in best.ports.items() if (seconds or math.inf) > limit}
        return [port for port in ports if port.variant not in beaten]

    return replace(case, peer_ports={peer: contenders(peer, ports) for peer, ports in case.peer_ports.items()})


def _peer_failures(ranking: Results) -> dict[tuple[str, str], Measurement]:
    return {
        (kernel, name): replace(each, reason=f"{each.reason} (in the run of {ranking.date}; not tried again)")
        for kernel, row in ranking.kernels.items()
        for name, each in row.items()
        if name in PEERS and each.reason
    }


def _reject_unknown(kind: str, names: Collection[str], known: Collection[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise ValueError(f"unknown {kind} {', '.join(unknown)}; choose from {', '.join(known)}")


def _available(name: str) -> bool:
    framework = FRAMEWORKS[name]
    if not framework.installed():
        print(f"Skipping {name}: it is not installed (pip install {framework.package}).", file=sys.stderr)
        return False
    return True
