import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sdfgjit.errors import CompilerBug, Deadlock
from sdfgjit_fpga.design import Design
from sdfgjit_fpga.devices.errors import KernelError
from sdfgjit_fpga.devices.simulator.device import Simulation, latest_statistics
from sdfgjit_fpga.devices.simulator.toolchain import Toolchain
from tests.fpga.devices.designs import COPY, design, launch

X = np.arange(32.0)
# `late` needs a word of `direct` only after `u` words of `ahead`.
RECONVERGING = """
static void split(Words& from, long n, Words& a, Words& b) {
    for (long i = 0; i < n; ++i) { Word word = from.read(); a.write(word); b.write(word); }
}
static void late(Words& ahead, Words& direct, long n, long lag, Words& to) {
    for (long i = 0; i < n + lag; ++i) {
        if (i < n) ahead.read();
        if (i >= lag) to.write(direct.read());
    }
}
"""
DIAMOND = """
SJ_STREAM(input, 2, Word); SJ_STREAM(ahead, 1, Word); SJ_STREAM(direct, 5, Word); SJ_STREAM(output, 2, Word);
SJ_PROCESS(reader, x, n, input); SJ_PROCESS(split, input, n, ahead, direct);
SJ_PROCESS(late, ahead, direct, n, u, output); SJ_PROCESS(writer, output, n, y);
SJ_JOIN();
"""


@pytest.fixture(scope="module")
def copy():
    return Simulation(design(), cache=False)


def test_traffic_and_fills_are_those_of_the_latest_launch(copy):
    assert np.array_equal(launch(copy, X, 16), X)
    assert latest_statistics() == ([(16, 0, 16), (0, 16, 16)], {"words": (3, 3)})
    y = launch(copy, X, 1)
    assert latest_statistics() == ([(1, 0, 16), (0, 1, 16)], {"words": (1, 3)})
    assert np.array_equal(y[:2], X[:2]) and (y[2:] > 1e200).all()


def test_a_word_outside_its_buffer_is_refused(copy):
    with pytest.raises(KernelError, match="reader loads word 16 of from, which is outside its buffer of 16 words"):
        launch(copy, X, 17)
    store = Simulation(design("SJ_WORD(y, n, true) = Word();"), cache=False)
    for position in -1, 1 << 60:
        with pytest.raises(KernelError, match=f"top stores word {position} of y"):
            launch(store, X, position)


def test_a_fifo_that_is_one_too_shallow_deadlocks():
    diamond = Simulation(design(DIAMOND, RECONVERGING, "nu"), cache=False)
    with pytest.raises(Deadlock) as raised:
        launch(diamond, X, 16, 6)
    assert "split waits to write to the full stream 'direct' (depth 5)" in str(raised.value)
    assert "late waits to read from the empty stream 'ahead' (depth 1)" in str(raised.value)
    assert np.array_equal(launch(diamond, X, 16, 5), X)


def test_data_left_in_a_stream_is_reported():
    unequal = Simulation(design(COPY.replace("words, n", "words, u"), numbers="nu"), cache=False)
    with pytest.raises(Deadlock, match=r"stream 'words' \(depth 3\) still holds 2"):
        launch(unequal, X, 16, 14)


def test_nested_regions_in_a_loop_with_large_local_buffers():
    processes = f"""
static void region(Word* x, Word* y, long n) {{ {COPY} }}
static void increment(Word* y, long n) {{
    volatile double plane[1 << 23];
    for (long i = 0; i < n; ++i) plane[i << 19] = SJ_WORD(y, i, false).lanes[0];
    for (long i = 0; i < n; ++i) SJ_WORD(y, i, true).lanes[0] = plane[i << 19] + 1;
}}
static void step(Word* x, Word* y, long n) {{ region(x, y, n); increment(y, n); region(y, x, n); }}
static void outer(Word* x, Word* y, long n) {{ SJ_PROCESS(step, x, y, n); SJ_JOIN(); }}
"""
    stepping = Simulation(design("for (int t = 0; t < 30000; ++t) outer(x, y, n);", processes), cache=False)
    assert np.array_equal(launch(stepping, X, 16), X + np.tile([30000, 0], 16))


def test_numbers_keep_their_bits():
    body = "SJ_WORD(y, 0, true) = {{double(n + (1L << 62)), double(~u)}}; SJ_WORD(y, 1, true) = {{f, d}};"
    y = launch(Simulation(design(body, numbers="nufd"), cache=False), X, 3 - 2**62, 2**64 - 6, 0.1, 0.1)
    assert y[:4].tolist() == [3, 5, float(np.float32(0.1)), 0.1]


def test_a_signal_stops_a_long_simulation(copy):
    endless = Simulation(design("for (;;) SJ_WORD(y, 0, true) = Word();"), cache=False)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            launch(endless, X, 0)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert np.array_equal(launch(copy, X, 16), X)


def test_threads_take_turns(copy):
    inputs = [np.arange(1 << 14) + float(each) for each in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(lambda x: launch(copy, x, x.size // 2), inputs)), inputs)


def test_several_kernels_are_built_once(monkeypatch):
    first, second = design(), design("SJ_WORD(y, 0, true) = SJ_WORD(x, n, false);", name="pick")
    both = Design({**first.sources, **second.sources}, first.kernels + second.kernels)
    Simulation(both, cache=True)
    monkeypatch.delattr(Toolchain.__base__, "build")
    loaded = Simulation(both, cache=True)
    assert launch(loaded, X, 3, kernel=1)[0] == 6 and np.array_equal(launch(loaded, X, 16), X)


def test_source_that_does_not_compile_is_a_bug():
    with pytest.raises(CompilerBug, match="undeclared"):
        Simulation(design("undeclared();"), cache=False)
