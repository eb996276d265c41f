import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sdfgjit.__main__
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.errors import DeviceUnavailable
from sdfgjit_fpga import devices
from sdfgjit_fpga.__main__ import main
from sdfgjit_fpga.design import Port
from sdfgjit_fpga.devices.bitstreams import Bitstreams
from sdfgjit_fpga.devices.building import bitstream
from sdfgjit_fpga.devices.errors import BuildError, CacheError
from sdfgjit_fpga.settings import Settings
from tests.fpga.devices.designs import COPY, design

BUILD = """
import signal
from tests.fpga.devices.designs import design
from sdfgjit_fpga.devices import Settings, bitstream
signal.signal(signal.SIGINT, signal.default_int_handler)
print(bitstream(design(), Settings(), "hw"))
"""


def build(mode="hw", body=COPY, **options):
    return bitstream(design(body), Settings(**options), mode)


def builder():
    root = Path(__file__).parents[3]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", BUILD], cwd=root, text=True, **pipes)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def log_of(error):
    return Path(re.search("The log is (.*)", str(error))[1]).read_text()


def test_the_command_lines(vitis):
    ports = Port("x", "gmem0", 0, 0), Port("y", "gmem1", 1, 1)
    folder = bitstream(design(ports=ports), Settings("u250", 250, banks=("DDR[1]", "HBM[0:3]")), "hw_emu")
    common = "-t hw_emu --platform u250 --temp_dir scratch --log_dir logs --report_dir reports"
    assert list(map(" ".join, vitis.calls)) == [
        f"v++ -c {common} -k top --hls.clock 250000000:top -I . -o scratch/top.xo top.cpp",
        f"v++ -l {common} --config link.cfg -o scratch/link.xclbin scratch/top.xo",
        f"v++ -p {common} scratch/link.xclbin --package.out_dir scratch/package -o design.xclbin",
        "emconfigutil --platform u250 --od .",
    ]
    assert (folder / "link.cfg").read_text().split() == [
        *("[connectivity]", "nk=top:1:top_1", "sp=top_1.x:DDR[1]", "sp=top_1.y:HBM[0:3]"),
        *("[clock]", "freqHz=250000000:top_1.ap_clk"),
    ]
    assert "Starting logic placement" in (folder / "build.log").read_text()
    assert (folder / "emconfig.json").exists() and not (folder / "scratch").exists()


def test_the_script_runs_the_same_commands_and_keeps_a_platform_as_text(vitis, tmp_path):
    platform = "a 'b' \"$(touch ran)\" `touch ran`; {mode}"
    folder = build("hw_emu", platform=platform)
    direct = vitis.calls
    subprocess.run(["sh", folder / "build.sh"], env=os.environ | {"MODE": "hw_emu"}, check=True)
    assert vitis.calls == direct * 2 and platform in direct[0] and not (folder / "ran").exists()


def test_a_project_without_a_platform_asks_for_one(vitis, tmp_path, monkeypatch):
    for name, text in devices.project_files(design(), Settings(None)).items():
        (tmp_path / name).write_text(text)
    assert "| 2 | `n` | int64 |" in (tmp_path / "README.md").read_text()
    monkeypatch.delenv("PLATFORM", raising=False)
    refused = subprocess.run(["sh", tmp_path / "build.sh"], capture_output=True, text=True)
    assert refused.returncode and "PLATFORM" in refused.stderr and not vitis.calls
    subprocess.run(["sh", tmp_path / "build.sh"], env=os.environ | {"PLATFORM": "u50"}, check=True)
    assert (tmp_path / "design.xclbin").read_bytes().startswith(b"xclbin2")


def test_only_the_key_decides_on_a_build(vitis, monkeypatch):
    first = build()
    assert build() == build(vector_width=8, banks=("DDR[0]", "DDR[1]")) == first and vitis.builds == 1
    changed = [build(platform="other"), build("hw_emu"), build(clock_mhz=200), build(banks=["DDR[1]"]), build(body="")]
    monkeypatch.setenv("STAND_IN_VERSION", "2025.2")
    os.utime(vitis.folder / "v++", (0, 0))
    assert len({first, *changed, build()}) == vitis.builds == 7


def test_processes_and_threads_share_one_build(vitis, monkeypatch, capsys):
    monkeypatch.setenv("STAND_IN_FAULT", "hang")
    monkeypatch.setattr("sdfgjit_fpga.devices.vitis.SECONDS_BETWEEN_REPORTS", 0.05)
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(build) for _ in range(2)]
        wait_until((vitis.folder / "linking").exists)
        other = builder()
        assert "waiting for another build" in other.stderr.readline()
        assert Bitstreams().names() == []
        (vitis.folder / "go").touch()
    assert {str(each.result()) for each in threads} == {other.communicate()[0].strip()} and vitis.builds == 1
    assert re.search(r"\[2/3\] linking, after 0:00:\d\d: Starting logic placement", capsys.readouterr().err)


@pytest.mark.parametrize(("fault", "message"), [("fail", "does not fit"), ("forget", "without writing design.xclbin")])
def test_a_failed_build_leaves_only_its_log(vitis, monkeypatch, fault, message):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    with pytest.raises(BuildError, match=message) as raised:
        build()
    assert "Starting logic placement" in log_of(raised.value) and Bitstreams().names() == []
    monkeypatch.delenv("STAND_IN_FAULT")
    assert [build().name] == Bitstreams().names()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_stops_the_tool_and_leaves_no_entry(vitis, monkeypatch, stop):
    def has_ended():
        try:
            return not Path("/proc", (vitis.folder / "linking").read_text(), "cmdline").read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            return True

    monkeypatch.setenv("STAND_IN_FAULT", "hang")
    process = builder()
    wait_until((vitis.folder / "linking").exists)
    process.send_signal(stop)
    errors, start = process.communicate()[1], time.monotonic()
    wait_until(has_ended)
    assert time.monotonic() - start < 30 and Bitstreams().names() == []
    assert stop == signal.SIGKILL or "Starting logic placement" in log_of(errors)
    monkeypatch.delenv("STAND_IN_FAULT")
    assert [build().name] == Bitstreams().names()


def test_bitstreams_outlive_eviction_and_clearing(vitis, cache_folder):
    folder = build()
    Store(cache_folder, most_bytes=1).write("program", b"code")
    sdfgjit.__main__.main(["--clear-cache"])
    assert build() == folder and vitis.builds == 1


def test_a_damaged_bitstream_is_reported_and_can_be_removed(vitis, capsys):
    folder = build()
    folder.chmod(0o777)
    with pytest.raises(CacheError, match="another user can write"):
        build()
    folder.chmod(0o700)
    (folder / "design.xclbin").write_bytes(b"")
    with pytest.raises(CacheError, match=f"(?s)checksum.*remove {folder.name}"):
        build()
    (folder / "manifest.json").write_text("[]")
    main(["list"])
    assert f"{folder.name}  damaged" in capsys.readouterr().out
    for prefix in "", "..", "*":
        with pytest.raises(SystemExit, match="starts with"):
            main(["remove", prefix])
    main(["remove", folder.name[:6]])
    assert not folder.exists() and build() == folder and vitis.builds == 2


@pytest.fixture
def archive(vitis, tmp_path, cache_folder):
    """The only trace of a build."""
    build()
    main(["export", str(path := tmp_path / "bitstreams.zip")])
    shutil.rmtree(cache_folder)
    vitis.uninstall()
    return path


def test_an_imported_bitstream_is_found_without_vitis(archive, capsys):
    with pytest.raises(DeviceUnavailable, match=r"(?s)no bitstream.*v\+\+.*import.*SDFGJIT_FPGA_MODE=sim"):
        build()
    for command in ["import", str(archive)], ["import", str(archive)], ["list"]:
        main(command)
    name, output = build().name, capsys.readouterr().out
    assert f"imported {name}\nalready had {name}\n" in output and "hw  test_platform  v2025.1 Build 1  top" in output
    with pytest.raises(DeviceUnavailable, match="no bitstream"):
        build(platform="other")


def test_bad_archives_are_refused(archive, tmp_path, cache_folder):
    with zipfile.ZipFile(archive) as file:
        good = {name: file.read(name) for name in file.namelist()}
    manifest_name = next(iter(good))
    name, manifest, whole = manifest_name.split("/")[0], json.loads(good[manifest_name]), archive.read_bytes()

    def zipped(changes=(), **fields):
        with zipfile.ZipFile(archive, "w") as file:
            for member, content in (good | {manifest_name: json.dumps(manifest | fields)} | dict(changes)).items():
                if content is not None:
                    file.writestr(member, content)
        return archive.read_bytes()

    for content in [
        b"",
        whole[: len(whole) // 2],
        whole[:200] + bytes(50) + whole[250:],
        zipped({f"{name}/design.xclbin": b"another"}),
        zipped({f"{name}/design.xclbin": None}),
        zipped({manifest_name: None}),
        zipped({manifest_name: "[" * 100_000}),
        zipped({"../escaped": b""}),
        zipped({f"{name}/../../escaped": b""}, files=manifest["files"] | {"../../escaped": ""}),
        zipped(recipe="../escaped"),
        zipped(platform="\x1b[2J"),
        zipped(files=[]),
        zipped(tool=3),
    ]:
        archive.write_bytes(content)
        with pytest.raises(SystemExit, match="is damaged, or not an archive"):
            main(["import", str(archive)])
    assert [path for path in cache_folder.parent.rglob("*") if path.is_file() and path.suffix != ".lock"] == []
