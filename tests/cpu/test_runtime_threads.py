"""The thread pool."""

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from forking import in_child

from sdfgjit.cpu import loader, runtime
from sdfgjit.cpu.machine import host

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
COUNTING = """
define void @count(ptr %counts, i64 %chunk) {
  %counter = getelementptr i64, ptr %counts, i64 %chunk
  atomicrmw add ptr %counter, i64 1 monotonic
  ret void
}

; Returns how many rounds ended with the last chunk's count up to date, stopping at the first that did not.
define i64 @repeat(ptr %counts, i64 %chunks, i64 %threads, i64 %rounds) {
entry:
  %end = getelementptr i64, ptr %counts, i64 %chunks
  %last = getelementptr i64, ptr %end, i64 -1
  br label %round
round:
  %done = phi i64 [ 0, %entry ], [ %next, %round ]
  call void @sdfgjit_parallel(ptr @count, ptr %counts, i64 %chunks, i64 %threads)
  %next = add i64 %done, 1
  %seen = load i64, ptr %last
  %joined = icmp eq i64 %seen, %next
  %more = icmp slt i64 %next, %rounds
  %again = and i1 %joined, %more
  br i1 %again, label %round, label %exit
exit:
  %result = select i1 %joined, i64 %next, i64 %done
  ret i64 %result
}
"""


@cache
def counting_library() -> loader.Library:
    module = loader.optimize(runtime.DECLARATIONS + COUNTING, host())
    return loader.load(loader.emit_object(module, host()), runtime.symbols(), ["repeat"])


def stress(chunks: int, threads: int, rounds: int) -> None:
    counts = np.zeros(chunks + 300, np.int64)
    repeat = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * 3)(counting_library()["repeat"])
    assert repeat(counts.ctypes.data, chunks, threads, rounds) == rounds
    assert (counts[:chunks] == rounds).all()
    assert not counts[chunks:].any()


def parallel(task: Callable[[int], object], chunks: int, threads: int) -> None:
    prototype = ctypes.CFUNCTYPE(None, TASK, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    context = (ctypes.c_int64 * 2)()  # A caller that waits long looks at the status with which it starts.
    prototype(runtime.symbols()["sdfgjit_parallel"])(TASK(lambda _, chunk: task(chunk)), context, chunks, threads)


def on_each_member(probe: Callable[[], object], threads: int) -> list[object]:
    """What `probe` returns in each chunk, when all of them are made to run at the same time."""
    barrier = threading.Barrier(threads)
    results = {}

    def task(chunk: int) -> None:
        barrier.wait(30)
        results[chunk] = probe()

    parallel(task, threads, threads)
    return [results[chunk] for chunk in range(threads)]


@pytest.mark.parametrize(("chunks", "threads"), [(1, 4), (2, 2), (3, 8), (4, 4), (5, 4), (100, 3), (7, 1), (7, 0)])
def test_each_chunk_runs_once(chunks: int, threads: int) -> None:
    stress(chunks, threads, 20_000)


def test_each_chunk_runs_once_while_workers_fall_asleep() -> None:
    for microseconds in range(400):
        time.sleep(microseconds * 1e-6)
        stress(3, 3, 2)


@pytest.mark.parametrize("chunks", [0, -1])
def test_no_chunks(chunks: int) -> None:
    seen: list[int] = []
    parallel(seen.append, chunks, 4)
    assert not seen


def test_chunks_keep_their_threads_across_calls_and_sleep() -> None:
    members = on_each_member(threading.get_ident, 4)
    assert len(set(members)) == 4
    assert members[0] == threading.get_ident()
    for microseconds in (0, 100, 150, 200, 20_000):
        time.sleep(microseconds * 1e-6)
        assert on_each_member(threading.get_ident, 4) == members


def test_a_larger_pool_does_not_exceed_the_threads_asked_for() -> None:
    stress(8, 8, 1)
    used = set()

    def task(_: int) -> None:
        used.add(threading.get_ident())
        time.sleep(0.001)

    parallel(task, 40, 2)
    assert len(used) <= 2


def test_the_caller_waits_for_a_slow_worker() -> None:
    caller = threading.get_ident()
    assert on_each_member(lambda: time.sleep(0 if threading.get_ident() == caller else 0.05), 2) == [None, None]


def test_several_python_threads_at_once() -> None:
    counting_library()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda chunks: stress(chunks, 3, 20_000), range(2, 10)))


def test_nested_calls_run_on_their_caller() -> None:
    def nested() -> bool:
        seen = []
        parallel(lambda chunk: seen.append((chunk, threading.get_ident())), 5, 4)
        return seen == [(chunk, threading.get_ident()) for chunk in range(5)]

    assert all(on_each_member(nested, 3))


def test_workers_block_signals_and_the_caller_does_not() -> None:
    blocked = on_each_member(lambda: signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []), 3)
    assert blocked == [False, True, True]


def test_a_forked_child_gets_workers_of_its_own() -> None:
    def child() -> None:
        assert len(set(on_each_member(threading.get_ident, 3))) == 3
        stress(10, 4, 1000)

    stress(4, 4, 10)
    in_child(child)
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(stress, 4, 4, 500_000)
        in_child(child)
        busy.result()


def test_the_pool_has_a_maximum() -> None:
    in_child(lambda: stress(1000, 1000, 3))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_failing_to_start_workers_means_fewer_threads() -> None:
    def child() -> None:
        import resource

        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (20 << 20),) * 2)
        stress(200, 200, 10)

    counting_library()
    in_child(child)


def test_idle_workers_use_no_cpu() -> None:
    def child() -> None:  # A child has no other threads, such as those of BLAS, to blur the measurement.
        on_each_member(threading.get_ident, 4)
        time.sleep(0.05)
        before = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - before < 0.03

    in_child(child)
