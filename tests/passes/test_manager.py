"""The pass manager: choosing passes by name, the context, the record, the log, and switching a pass off."""

import logging
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from agreement import agree
from golden.examples import EXAMPLES
from inspection import reals

import sdfgjit
from sdfgjit import InvalidSDFG
from sdfgjit.ir.nodes import Loop, Map
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.manager import Pass, Pipeline, recording
from sdfgjit.passes.pipeline import PASSES, PREPARATION
from sdfgjit.passes.primitives.refusals import require


def prefix_sums(a, b):
    for i in range(1, len(a)):
        a[i] += a[i - 1]
    for i in range(len(a)):
        b[i] = 2.0 * a[i]


@pytest.fixture
def sdfg():
    return sdfgjit.jit(prefix_sums).to_sdfg(np.ones(9), np.ones(9), optimize=False)


def test_passes_are_chosen_by_name():
    assert PASSES.only("MapFusion", "DeadCode").names == ["MapFusion", "DeadCode"]
    assert PASSES.names.count("DeadCode") > 1 and "DeadCode" not in PASSES.without("DeadCode").names
    assert PASSES.after("AllocationHoisting").names == ["EarlyRelease", "StateFusion"]


@pytest.mark.parametrize("choose", [PASSES.only, PASSES.without, PASSES.after, PASSES.configured, PASSES.__getitem__])
def test_an_unknown_name_raises(choose):
    with pytest.raises(ValueError, match=r"no pass 'MapFussion', only .*MapFusion"):
        choose("MapFussion")


def test_a_pass_is_replaced_and_configured_wherever_it_stands(sdfg):
    seen = []

    def spy(context, mark=None):
        seen.append(mark)
        return replace(context.sdfg)

    PREPARATION.replacing("MapFusion", spy).configured("MapFusion", mark=7).run(sdfg, MachineModel())
    assert seen == [7] * PREPARATION.names.count("MapFusion")


def test_the_record_has_each_run_with_its_remarks(sdfg):
    with recording() as runs:
        result = PASSES.only("LoopToMap", "KnownExtents").run(sdfg, MachineModel())
    changing, idle = runs
    assert (changing.before, changing.after, idle.before, idle.after) == (sdfg, result, result, result)
    refusal, outcome = changing.remarks
    assert refusal.is_refusal and "a trip writes a[i + 1], and a later one reads a[i]" in refusal.text
    assert not outcome.is_refusal and outcome.node.line.text == "for i in range(len(a)):"
    assert changing.seconds > 0 and idle.remarks == ()


def test_a_refused_rule_leaves_its_node_and_nothing_of_its_own(sdfg):
    def drop_then_refuse(context):
        def rule(loop):
            yield from loop.body
            require(False, "it has thought again")

        return context.rewrite_nodes(Loop, rule)

    with recording() as runs:
        assert Pipeline(Pass("Own", drop_then_refuse)).run(sdfg, MachineModel()) is sdfg
    assert [remark.text for remark in runs[0].remarks] == ["it has thought again"] * 2


def test_analyses_are_kept_until_a_pass_changes_the_sdfg(sdfg):
    seen = []

    def look(context):
        seen.append((context.dependences, context.uses(context.sdfg.body)))
        return context.sdfg

    Pipeline(Pass("Look", look), Pass("Peek", look), PASSES["LoopToMap"], Pass("Look", look)).run(sdfg, MachineModel())
    assert seen[0] == seen[1] and not set(seen[1]) & set(seen[2])


def test_a_pass_that_changes_nothing_returns_the_same_sdfg():
    for function, arguments, fastmath in EXAMPLES.values():
        traced = sdfgjit.jit(function).to_sdfg(*(np.copy(x) if np.ndim(x) else x for x in arguments), optimize=False)
        with recording() as runs:
            PASSES.run(traced, MachineModel(), fastmath)
        assert [run.name for run in runs if run.after is not run.before and str(run.after) == str(run.before)] == []


def breaking(context):
    return context.rewrite_nodes(Map, lambda node: [replace(node, symbol="other")])


def test_the_result_is_validated_and_the_log_names_the_pass_at_fault(sdfg, caplog):
    pipeline = Pipeline(PASSES["LoopToMap"], Pass("Breaking", breaking), PASSES["StateFusion"])
    pipeline.run(sdfg, MachineModel(), validates=False)
    with pytest.raises(InvalidSDFG, match=r"^all iterations write"):
        pipeline.run(sdfg, MachineModel())
    with caplog.at_level(logging.INFO, "sdfgjit.passes"), pytest.raises(InvalidSDFG, match=r"^after Breaking"):
        pipeline.run(sdfg, MachineModel())


def test_the_log_has_times_reasons_and_ir_even_with_a_warm_cache(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, numpy, sdfgjit\n"
        "def f(a):\n"
        "    for i in range(1, len(a)):\n"
        "        a[i] += a[i - 1]\n"
        "sdfgjit.jit(f)(numpy.ones(9))\n"
        "os.environ['SDFGJIT_LOG'] = 'passes, nonsense'\n"
        "sdfgjit.jit(f)(numpy.ones(9))\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True, env=environment)
    assert done.stderr.count("f: KnownExtents, ") == 1 and " ms, changed\nsdfg f(" in done.stderr
    assert "refused `loop i in" in done.stderr and "no topic 'nonsense'" in done.stderr and not done.stdout


def blend(a, b):
    doubled = 2.0 * a
    return doubled @ b + b


def test_any_pass_but_a_required_one_can_be_switched_off(monkeypatch, cache_folder):
    monkeypatch.setenv("SDFGJIT_SKIP_PASSES", ",".join(set(PASSES.names) - {"LibraryCalls"}))
    with recording() as runs:
        agree(blend, reals((9, 9), (9, 9)), rtol=1e-14)
    assert [run.name for run in runs] == ["LibraryCalls"]
    monkeypatch.delenv("SDFGJIT_SKIP_PASSES")
    with recording() as runs:
        agree(blend, reals((9, 9), (9, 9)), rtol=1e-14)
    assert [run.name for run in runs] == PASSES.names, "code made without some passes must not come from the cache"


@pytest.mark.parametrize("name", ["MapFussion", "LibraryCalls"])
def test_switching_off_an_unknown_or_required_pass_warns(sdfg, name, monkeypatch):
    monkeypatch.setenv("SDFGJIT_SKIP_PASSES", name)
    with pytest.warns(UserWarning, match=f"no pass '{name}' that can be switched off"), recording() as runs:
        PASSES.only("LibraryCalls").run(sdfg, MachineModel())
    assert len(runs) == 1


def test_a_programs_own_log_level_does_not_turn_the_log_on(sdfg, caplog):
    with caplog.at_level(logging.DEBUG):
        PASSES.run(sdfg, MachineModel())
    assert not caplog.records


def test_a_pass_that_has_found_nothing_waits_for_a_change(sdfg):
    seen = []
    idle = Pass("Idle", lambda context: seen.append(context.sdfg) or context.sdfg)
    result = Pipeline(idle, idle, PASSES["LoopToMap"], idle).run(sdfg, MachineModel())
    assert seen == [sdfg, result]
