"""Time sdfgjit beside NumPy, Numba, DaCe and JAX, and validate every result against NumPy."""

import argparse
import importlib.util
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from benchmarks import markdown
from benchmarks.command_line import kill_as_interrupt, names, positive, seconds
from benchmarks.frameworks import FRAMEWORKS, OURS, PEERS
from benchmarks.isolation import JobError, run_isolated
from benchmarks.limits import measure_limits
from benchmarks.markdown import number
from benchmarks.plan import Plan, make_plan
from benchmarks.results import Results
from benchmarks.runner import Runner
from benchmarks.summary import summarize

_RESULTS = Path(__file__).parent / "results"
# Kernels compiled ahead together: enough to keep the cores busy, and few enough for their processes to fit in memory.
_BATCH = 6


def main(argv: list[str] | None = None) -> int:
    """Returns 1 if sdfgjit or NumPy failed on a kernel, and 130 if interrupted. A peer's failure is just a result."""
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        plan = make_plan(options)
        options.output.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))

    interrupted = False
    try:
        with kill_as_interrupt():
            _run(plan, options)
    except KeyboardInterrupt:
        interrupted = True

    if plan.results.kernels:
        _finish(plan.results, options.output)
    if interrupted:
        return 130
    required = [name for name in plan.measured if name not in PEERS]
    return int(any(row[name].status != "ok" for row in plan.results.kernels.values() for name in required))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--npbench", type=Path, metavar="DIR", help="run the kernels of this NPBench checkout, not the built-in ones")
    add("--preset", choices=["S", "M", "L"], default="M", help="problem size (default: M)")
    add("--frameworks", type=names, metavar="A,B", help=f"any of {', '.join(FRAMEWORKS)} (default: all)")
    add("--kernels", type=names, metavar="A,B", help="only these kernels")
    add("--output", type=Path, metavar="DIR", default=_RESULTS, help="where results go (default: benchmarks/results)")
    add("--against", type=Path, metavar="JSON", help="run sdfgjit alone; show the others from this results.json")
    add("--ports-from", type=Path, metavar="JSON", help="skip the peers' ports that failed or clearly lost in this run")
    add("--compile-jobs", type=positive, metavar="N", default=1, help="peers' ports to compile at once (default: 1)")
    add("--input-cache", type=Path, metavar="DIR", help="keep inputs and NumPy's results here for later runs")
    add("--timeout", type=seconds, metavar="S", default=120.0, help="limit for one job (default: 120)")
    add("--budget", type=seconds, metavar="S", default=0.5, help="time to spend on repeated calls (default: 0.5)")
    return parser


def _run(plan: Plan, options: argparse.Namespace) -> None:
    results, started = plan.results, time.monotonic()
    cache = options.input_cache and options.input_cache.resolve()
    with tempfile.TemporaryDirectory(prefix="sdfgjit-benchmarks-") as scratch:
        runner = Runner(Path(scratch), options.output / "logs", cache, options.timeout, options.budget)
        if set(OURS) & set(plan.measured):
            try:
                results.limits = run_isolated(measure_limits, runner.scratch, 120, runner.logs / "limits.log")
            except JobError as error:
                print(f"Skipping the floors: {error}", file=sys.stderr)
        with closing(runner):
            for position, case in enumerate(plan.cases):
                minutes, rest = divmod(int(time.monotonic() - started), 60)
                print(f"[{position + 1}/{len(plan.cases)}, {minutes}:{rest:02}] {case.name}", file=sys.stderr)
                if options.compile_jobs > 1 and position % _BATCH == 0:
                    runner.compile_ahead(plan.cases[position : position + _BATCH], plan.measured, options.compile_jobs)
                row = {name: plan.earlier.get(case.name, name) for name in results.stored} if plan.earlier else {}
                for name, measurement in runner.run(case, plan.measured):
                    row[name] = plan.failures.get((case.name, name), measurement)
                    results.kernels[case.name] = row
                    print(f"    {name:17}{_progress(results, case.name, name)}", file=sys.stderr)
                    _save(results, options.output)


def _progress(results: Results, kernel: str, framework: str) -> str:
    measurement = results.get(kernel, framework)
    if measurement.status != "ok":
        return ": ".join(filter(None, [measurement.status, measurement.reason]))
    line = f"{number(measurement.seconds, 1e3):>8} ms {number(results.speedup(kernel, framework)):>7}x"
    if measurement.compile_seconds is not None:
        line += f"   compiled in {measurement.compile_seconds:.2f} s"
    return f"{line} ({measurement.variant})" if framework in PEERS else line


def _save(results: Results, output: Path) -> None:
    summary = summarize(results)
    results.save(output / "results.json", asdict(summary))
    (output / "results.md").write_text(markdown.report(results, summary))


def _finish(results: Results, output: Path) -> None:
    summary = summarize(results)
    print(f"\n{markdown.overview(results, summary)}")
    picture = output / "results.png"
    picture.unlink(missing_ok=True)
    if importlib.util.find_spec("matplotlib"):
        from benchmarks import plot

        plot.draw(results, summary, picture)
    else:
        print("Skipping the plot: matplotlib is not installed (pip install matplotlib).", file=sys.stderr)
    print(f"Full results are in {output}", file=sys.stderr)
