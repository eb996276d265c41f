"""The generated project, and what makes a jitted function build a bitstream."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sdfgjit
from sdfgjit_fpga import write_project
from tests.fpga.test_streaming import diffusion


def everything(u, a, x, steps):
    for _ in range(steps):
        u[2:-2, 2:-2] = diffusion(u) * np.exp(x[0])
    return (a @ x) @ a, a @ a.T, u.sum() * 1j


@pytest.fixture(scope="module")
def project():
    return sdfgjit.jit(target="fpga")(everything).generate_code(np.ones((20, 30)), np.ones((20, 30)), np.ones(30), 2)


def functions(source):
    found = re.findall(r'^(?:static|extern "C") void (\w+)\((.*?)\) \{\n(.*?)^\}', source, re.DOTALL | re.MULTILINE)
    return {
        name: (re.findall(r"(\w+)(?:\[\d+\])?(?:, |,\n|$)", re.sub("<.*?>", "", listed)), body)
        for name, listed, body in found
    }


def test_regions_obey_the_dataflow_rules(project):
    source = project["kernel1.cpp"]
    defined, bundles = functions(source), dict(re.findall(r"m_axi port=(\w+) bundle=(\w+)", source))
    regions = [(parameters, body) for parameters, body in defined.values() if "HLS DATAFLOW" in body]
    assert len(regions) >= 4
    for parameters, body in regions:
        # Only declarations, and calls whose arguments are plain names.
        form = (
            r"#pragma HLS .*|    SJ_STREAM\(\w+, \d+, sj::word<[^()]*>\);|    SJ_PROCESS\([\w, ]+\);|    SJ_JOIN\(\);"
        )
        assert all(re.fullmatch(form, line) for line in body.splitlines())
        streams, roles, used = re.findall(r"SJ_STREAM\((\w+)", body), {}, []
        for function, *arguments in (call.split(", ") for call in re.findall(r"SJ_PROCESS\((.*)\)", body)):
            assert set(arguments) <= {*parameters, *streams} and "DATAFLOW" not in defined[function][1]
            used += (bundles[name] for name in arguments if name in bundles)
            for name in set(arguments) & set(streams):
                writes = re.search(rf"send\({name},|(read|pack)\(.*, {name}\);", defined[function][1])
                roles.setdefault(name, []).append("writes" if writes else "reads")
        assert roles == {name: ["writes", "reads"] for name in streams}
        assert len(used) == len(set(used))
        assert re.findall(r"variable=(\w+) depth", body) == streams


def test_it_compiles_against_amds_headers(project, amd_headers, tmp_path):
    source = write_project(project, tmp_path / "new" / "folder") / "kernel1.cpp"
    command = ["c++", "-std=c++14", "-fsyntax-only", "-Wall", "-Werror", "-Wno-unknown-pragmas", "-Wno-unused-label"]
    done = subprocess.run([*command, "-isystem", amd_headers, source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_edited_project_is_not_overwritten(project, tmp_path):
    write_project(project, write_project(project, tmp_path))
    (tmp_path / "link.cfg").write_text("mine")
    with pytest.raises(FileExistsError, match=r"link\.cfg"):
        write_project(project, tmp_path)
    assert (tmp_path / "link.cfg").read_text() == "mine"


SCRIPT = """
import numpy as np, sdfgjit

@sdfgjit.jit(target="fpga", strict=True)
def {function}({first}, {second}, {scale}):
    {middle} = {first}[1:] * {scale} + {first}[:-1]
    {second}[1:-1] = {middle}[1:] - {middle}[:-1]

for rows in (20, 35):
    {function}(np.ones((rows, 2 * rows)), np.ones((rows, 2 * rows)), 0.5)
"""


def test_only_another_design_or_platform_builds_again(vitis, noop_board, tmp_path, monkeypatch):
    def run(names, comment=""):
        roles = "function", "first", "second", "scale", "middle"
        (script := tmp_path / "script.py").write_text(comment + SCRIPT.format(**dict(zip(roles, names, strict=True))))
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        subprocess.run([sys.executable, script], check=True)
        return vitis.builds

    assert run("fabst") == 1
    assert run("gzyam", "# On other lines, too.\n") == 1
    monkeypatch.setenv("SDFGJIT_FPGA_PLATFORM", "another_platform")
    assert run("fabst") == 2


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"vector_width": 3}, ValueError, "power of two"),
        ({"clock": 300}, TypeError, "clock_mhz"),
        ({"clock_mhz": "fast"}, ValueError, "positive integer"),
        ({"banks": ["DDR[0]\nsp=x"]}, ValueError, "banks"),
    ],
)
def test_bad_options_are_refused_at_once(options, error, text):
    with pytest.raises(error, match=text):
        sdfgjit.jit(target="fpga", target_options=options)


def test_a_target_without_options_refuses_them():
    with pytest.raises(TypeError, match="'cpu' has no options"):
        sdfgjit.jit(target_options={"vector_width": 4})


def test_without_a_mode_the_error_says_how_to_simulate(monkeypatch):
    monkeypatch.delenv("SDFGJIT_FPGA_MODE")
    with pytest.raises(sdfgjit.DeviceUnavailable, match="SDFGJIT_FPGA_MODE=sim"):
        sdfgjit.jit(target="fpga")(diffusion)(np.ones((9, 9)))


def test_a_scheduled_sdfg_serves_only_its_target(tmp_path):
    scheduled = sdfgjit.jit(target="fpga")(diffusion).to_sdfg(u := np.random.default_rng(0).random((12, 12)))
    assert np.array_equal(scheduled.compile(target="fpga")(u), diffusion(u))
    with pytest.raises(sdfgjit.UnsupportedError, match="optimized for the target 'fpga'"):
        scheduled.compile()
    with pytest.raises(ValueError, match="optimized for the target 'fpga'"):
        scheduled.save(tmp_path / "scheduled.sdfg")
    assert "already optimized" in scheduled.refusals("Parallelization")[0].refusal
