"""The disk cache spares a new process its compilation, is never stale, and survives any damage."""

import os
import re
import runpy
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.__main__ import main
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.runtime import native
from sdfgjit.dispatch import compiler
from sdfgjit.dispatch.cache import keys
from sdfgjit.dispatch.cache.store import Store

SCRIPT = """
import os, signal, sys
import numpy as np
import sdfgjit
from sdfgjit.cpu import loader
from sdfgjit.dispatch import compiler
import helpers

class TooLarge(ValueError):
    pass

def depth(a, k):
    return 0 if a[k] < 0.5 else 1 + depth(a, k + 1)

def step(a):
    for _ in range(len(a)):
        a = helpers.damp(a[::-1]) + np.sort(np.sin(a)) * helpers.GAIN
    if a[0] > 1e9:
        raise TooLarge(f"{a[0]}")
    return a, depth(a - 9, 0), np.linalg.solve(np.eye(len(a)) + 1, a)

if "warm" in sys.argv:
    compiler._compile = loader.emit_unoptimized = lambda *_: sys.exit("it was not in the cache")
if "killed" in sys.argv:
    os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
compiled = sdfgjit.jit(strict=True)(step)
for got, want in zip(compiled(np.arange(20.0)), step(np.arange(20.0))):
    np.testing.assert_allclose(got, want, 1e-12, 1e-12)
try:
    compiled(np.full(20, 1e30))
except TooLarge:
    sys.exit(0)
sys.exit("nothing was raised")
"""
HELPERS = "GAIN = 0.25\ndef damp(a):\n    return a * 0.5\n"


@pytest.fixture(autouse=True)
def loaded_runtime(monkeypatch):
    """The runtime is not among the entries that a test sees, even if that test is the first to compile."""
    monkeypatch.setattr(native, "_cached", lambda _, make: make())
    native.symbols()


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helpers.py").write_text(HELPERS)
    environment = {"PYTHONPATH": str(Path(sdfgjit.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, tmp_path / "script.py"]
    return lambda *words: subprocess.Popen([*command, *words], env=os.environ | environment)


@pytest.fixture
def compilations(monkeypatch):
    calls, compile_image = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *given: calls.append(given) or compile_image(*given))
    return calls


def test_a_new_process_compiles_nothing_until_a_helper_or_a_global_changes(start, tmp_path):
    assert start().wait() == 0
    assert start("warm").wait() == 0
    for old, new in (("0.5", "0.6"), ("0.25", "0.35")):
        (tmp_path / "helpers.py").write_text(HELPERS.replace(old, new))
        assert start().wait() == 0


def test_processes_may_race_and_one_may_be_killed_while_writing(start):
    assert start("killed").wait() == -signal.SIGKILL
    assert [process.wait() for process in [start() for _ in range(8)]] == [0] * 8
    assert start("warm").wait() == 0


def wave(a):
    return np.cos(a) + 1


def run_wave(**options):
    agree(wave, lambda rng: (rng.normal(size=9),), rtol=1e-15, **options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: path.write_bytes(path.read_bytes().replace(b"ELF", b"elf").replace(b"entry", b"other")),
        lambda path: path.chmod(0o666),
    ],
    ids=["emptied", "truncated", "altered", "open to others"],
)
def test_a_damaged_entry_is_compiled_again_once(damage, cache_folder, compilations):
    run_wave()
    (entry,) = (path for path in cache_folder.iterdir() if "optimized-" not in path.name)
    damage(entry)
    run_wave()
    run_wave()
    assert len(compilations) == 2


@pytest.mark.parametrize("failing", ["tempfile.mkstemp", "os.replace"])
def test_a_read_only_or_full_disk_costs_only_a_compilation(failing, cache_folder, monkeypatch):
    def fail(*arguments):
        raise OSError("no space left on device")

    monkeypatch.setattr(failing, fail)
    run_wave()
    assert not any(cache_folder.iterdir())


def test_a_file_in_the_folders_place_is_left_alone(cache_folder):
    cache_folder.write_text("mine")
    run_wave()
    assert cache_folder.read_text() == "mine"


def test_options_versions_and_the_processor_are_in_the_key(compilations, monkeypatch):
    run_wave()
    run_wave(threads=1)
    assert len(compilations) == 1
    run_wave(fastmath=True)
    monkeypatch.setattr(keys, "versions", lambda: ("later",))
    run_wave()
    monkeypatch.setattr(compiler, "host", lambda: replace(host(), cpu="another"))
    run_wave()
    assert len(compilations) == 4


def test_the_cache_is_private_and_can_be_turned_off(cache_folder):
    run_wave(cache=False)
    assert not cache_folder.exists()
    run_wave()
    entries = [path for path in cache_folder.iterdir() if not path.name.startswith("partial-")]
    assert entries and {path.stat().st_mode & 0o077 for path in (cache_folder, *entries)} == {0}


def test_the_cache_is_left_alone_while_a_pass_is_switched_off(cache_folder, monkeypatch):
    monkeypatch.setenv("SDFGJIT_SKIP_PASSES", "BufferReuse")
    run_wave()
    assert not cache_folder.exists()


def test_the_entries_used_longest_ago_are_evicted(tmp_path):
    store = Store(tmp_path, 3500)
    for age, key in enumerate("abc"):
        store.write(key, bytes(1000))
        os.utime(next(tmp_path.glob(f"{key}.*")), (age, age))
    store.read("a")
    store.write("d", bytes(1000))
    assert [key for key in "abcd" if store.read(key)] == ["a", "c", "d"]


def test_the_command_shows_and_clears_the_cache(cache_folder, capsys):
    run_wave()
    (cache_folder / "notes.txt").write_text("mine")
    main([])
    shown = capsys.readouterr().out
    assert host().cpu in shown and re.search(rf"{re.escape(str(cache_folder))}: [1-9]\d* entries", shown)
    main(["--clear-cache"])
    assert [path.name for path in cache_folder.iterdir()] == ["notes.txt"]


MOVABLE = """
def f(a, k):
    for _ in range(2):
        print(end="")
    return a[k]
"""


def test_a_program_that_has_moved_finds_its_code_and_names_its_new_lines(tmp_path):
    outcomes = []
    for name, comments in (("old.py", 0), ("new.py", 3)):
        (tmp_path / name).write_text(MOVABLE.replace("    return", "    # Moved.\n" * comments + "    return"))
        compiled = sdfgjit.jit(runpy.run_path(str(tmp_path / name))["f"], strict=True)
        with pytest.raises(IndexError) as caught:
            compiled(np.ones(3), np.array(7))
        assert f"{tmp_path / name}:{5 + comments}: return a[k]" in caught.value.__notes__[0]
        outcomes.append(compiled.stats.compilations[0].outcome)
    assert outcomes == ["compiled", "cached"]


def test_the_stamp_of_a_package_follows_its_text_and_not_its_folder(tmp_path):
    stamps = []
    for folder, text in (("a", "x = 1"), ("b", "x = 1"), ("c", "x = 2")):
        (tmp_path / folder / "inner").mkdir(parents=True)
        (tmp_path / folder / "inner" / "module.py").write_text(text)
        stamps.append(keys._files_stamp((str(tmp_path / folder),)))
    assert stamps[0] == stamps[1] != stamps[2]


def test_few_writes_list_the_folder_and_yet_it_stays_near_its_limit(tmp_path):
    store = Store(tmp_path, most_bytes=100_000)
    with mock.patch.object(Store, "_evict", autospec=True, side_effect=Store._evict) as evict:
        for k in range(2000):
            store.write(str(k), bytes(68))
    assert evict.call_count < 200
    assert 90_000 < sum(store.sizes().values()) < 110_000
