"""What `cpu`, `gpu` and `compare` share: a runner whose results are saved as they come, and printed at the end."""

import argparse
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.commands.options import make_output_folder, suite_name
from benchmarks.harness import machine
from benchmarks.harness.case import Case
from benchmarks.harness.frameworks import Framework
from benchmarks.harness.jobs import temporary_workspace
from benchmarks.harness.results import NUMPY, Results
from benchmarks.harness.runner import Runner, Settings
from benchmarks.report import markdown
from benchmarks.report.summary import summarize


def empty_results(options: argparse.Namespace, cases: list[Case], frameworks: list[Framework]) -> Results:
    return Results(
        suite=suite_name(options),
        preset=options.preset,
        date=datetime.now().astimezone().isoformat(" ", "minutes"),
        machine=machine.describe(),
        versions={},
        frameworks=[framework.name for framework in frameworks],
        kernels={case.name: {} for case in cases},
    )


@contextmanager
def recording(options: argparse.Namespace, cases: list[Case], results: Results, **schedule: Any) -> Iterator[Runner]:
    """Yields a runner that keeps results.json and results.md up to date. `schedule` has further `Settings`.

    However the block ends, no job is left running, and what has been measured is printed.
    """
    output = make_output_folder(options)
    settings = Settings(options.timeout, options.budget, options.input_cache, **schedule)

    def save() -> None:
        summary = summarize(results)
        results.save(output / "results.json", asdict(summary))
        (output / "results.md").write_text(markdown.report(results, summary))

    try:
        with temporary_workspace(output) as space, closing(Runner(cases, results, settings, space, save)) as runner:
            yield runner
    finally:
        if results.verdicts or any(results.kernels.values()):
            save()
            _print_and_plot(results, output)


def _print_and_plot(results: Results, output: Path) -> None:
    summary = summarize(results)
    print(f"\n{markdown.overview(results, summary)}")
    picture = output / "results.png"
    picture.unlink(missing_ok=True)
    if NUMPY in results.frameworks:
        if importlib.util.find_spec("matplotlib"):
            from benchmarks.report import plot

            plot.draw(results, summary, picture)
        else:
            print("Skipping the plot: matplotlib is not installed (pip install matplotlib).", file=sys.stderr)
    print(f"Full results are in {output}", file=sys.stderr)
