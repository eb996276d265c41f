import os
import time
from functools import partial

import numpy as np
import pytest

from benchmarks.harness import inputs
from benchmarks.harness.case import Case, Function, Initializer, Port, Tolerance
from benchmarks.harness.errors import JobError
from benchmarks.harness.frameworks import Framework
from benchmarks.harness.jobs import Process, Workspace
from benchmarks.harness.measure import measure
from benchmarks.harness.results import Measurement, Results
from benchmarks.harness.runner import Runner, Settings, best_round
from benchmarks.harness.worker import wait_for_turn
from benchmarks.suites import builtin, npbench
from tests.benchmarks.stand_ins import HostAsGpu, HostCupy, write_suite

NUMPY = Framework("numpy")


@pytest.mark.parametrize("case", builtin.load_cases("S"), ids=lambda case: case.name)
def test_builtin_kernels_give_finite_repeatable_results(case, tmp_path):
    inputs.create(case, tmp_path / "data")
    data = inputs.load(tmp_path / "data")
    assert data.reference.returned or data.changed
    assert all(np.isfinite(value).all() for _, value in data.reference.labelled(case.outputs))
    assert measure(case, NUMPY, Port("", case.function), data, budget=0.001).status == "ok"


def test_a_result_that_goes_wrong_after_the_first_call_is_invalid(tmp_path):
    case = next(case for case in builtin.load_cases("S") if case.name == "mesh_area")
    source = tmp_path / "drifting.py"
    drift = "factors = iter(range(1, 99))\ndef f(*arguments): return next(factors) * kernel(*arguments)"
    source.write_text(case.function.path.read_text() + drift)
    inputs.create(case, tmp_path / "data")
    result = measure(case, NUMPY, Port("", Function(source, "f")), inputs.load(tmp_path / "data"), 0.001)
    assert (result.status, result.seconds) == ("invalid", None)
    assert result.reason.startswith("on a repeated call")


def test_a_job_goes_no_further_until_it_has_its_turn(tmp_path):
    code = f"wait(); open({str(tmp_path / 'mark')!r}, 'w').close()"
    process = Process(partial(exec, code, {"wait": wait_for_turn}), "job", Workspace(tmp_path, tmp_path), 60)
    while process.is_busy():
        time.sleep(0.01)
    assert not (tmp_path / "mark").exists()
    process.finish()
    assert (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("job", "timeout", "reason"),
    [
        (partial(int, "x"), 60, "ValueError: invalid literal"),
        (partial(os._exit, 3), 60, "exited with status 3"),
        (partial(time.sleep, 60), 0.2, "timed out"),
    ],
)
def test_a_failed_job_has_a_one_line_reason(job, timeout, reason, tmp_path):
    outcome = Process(job, "job", Workspace(tmp_path, tmp_path), timeout).finish()
    assert isinstance(outcome, JobError)
    assert str(outcome).startswith(reason)


def test_only_a_chaotic_argument_is_excused(tmp_path):
    source = tmp_path / "logistic.py"
    source.write_text(
        "import numpy as np\n"
        "def initialize(): return np.linspace(0.1, 0.4, 9), np.ones(9)\n"
        "def kernel(wild, tame):\n"
        "    for _ in range(200):\n"
        "        wild *= 3.9 * (1 - wild)\n"
        "        tame += 1\n"
    )
    names = ("wild", "tame")
    initializer = Initializer(Function(source, "initialize"), (), names)
    case = Case("logistic", Function(source, "kernel"), {}, initializer, names, (), Tolerance(), {})
    inputs.create(case, tmp_path / "data")
    assert inputs.chaotic_arguments(case, inputs.load(tmp_path / "data")) == {"wild"}


def test_the_best_round_counts_unless_one_fails():
    rounds = [Measurement("ok", seconds=2.0, compile_seconds=5.0), Measurement("ok", seconds=1.0, compile_seconds=6.0)]
    best = best_round(rounds)
    assert (best.seconds, best.compile_seconds, best.rounds) == (1.0, 5.0, [2.0, 1.0])
    assert best_round([*rounds, Measurement("invalid", reason="wrong")]).status == "invalid"


def test_the_deadline_stops_a_port_and_keeps_what_was_measured(tmp_path):
    suite = write_suite(tmp_path / "suite", early="def kernel(a): a *= 2", stuck="def kernel(a): a *= 2")
    next(suite.rglob("stuck_cupy.py")).write_text("import time\ndef kernel(a): time.sleep(3600)")
    cases, cache = npbench.load_cases(suite, "S"), tmp_path / "cache"
    for case in cases:
        inputs.create(case, cache / inputs.folder_name(case))
    results = Results("", "S", "", {}, {}, ["cupy"], {case.name: {} for case in cases})
    settings = Settings(timeout=3600, budget=0.001, input_cache=cache, deadline=3600)

    def expire_soon_after_the_first_result():
        if not results.kernels["stuck"]:
            end = time.monotonic() + 0.5
            runner.seconds_left = lambda: end - time.monotonic()

    runner = Runner(cases, results, settings, Workspace(tmp_path, tmp_path), expire_soon_after_the_first_result)
    runner.benchmark([HostCupy("cupy", HostAsGpu())])
    assert [results.get(kernel, "cupy").status for kernel in results.kernels] == ["ok", "not run"]
