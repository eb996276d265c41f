"""Where a call's data lives, what crosses to the host, and how it fails."""

import io
import threading

import numpy as np
import pytest

import sdfgjit
from sdfgjit.errors import DeviceUnavailable
from tests.cuda.running import floats, has_gpu, integers

N = 10_000


def test_only_what_is_read_goes_in_and_only_what_is_written_comes_back(cuda):
    def function(read, updated, overwritten, unused):
        overwritten[:] = read * 2
        for _ in range(3):
            updated[1:] += read[1:] * updated.max()

    cuda.agree(function, floats(N, N, N, 7 * N))
    assert cuda.uploaded == cuda.downloaded == [8 * N] * 2


def test_a_scalar_comes_to_the_host_only_for_a_decision(cuda):
    def function(x):
        trips = 0
        while x.max() > 0.01:
            x[1:] -= x[1:] * (0.5 + x.min() / 10)
            x[0] = 0
            trips += 1
        return trips

    trips = cuda.agree(function, lambda rng: (rng.random(N),)).py_func(np.random.default_rng(0).random(N))
    assert len(cuda.downloaded) == trips + 2


def test_device_arrays_stay_there_and_choose_the_target(cuda):
    @sdfgjit.jit(strict=True)
    def function(x, y):
        y += x
        return x * y, y, y[::-2]

    host = np.arange(N, dtype=float)
    x, y = cuda.array(host), cuda.array(host)
    cuda.reset()
    product, same, view = function(x, y)
    assert not cuda.uploaded and not cuda.downloaded
    assert same is y and type(product) is type(x)
    assert np.array_equal(product.get(), 2 * host**2) and np.array_equal(view.get(), 2 * host[::-2])
    assert function(host, host.copy())[0][3] == 18


def test_host_and_device_arrays_mix(cuda):
    @sdfgjit.jit(strict=True)
    def function(x, out):
        out[:] = x + 1
        return x.sum()

    out = np.zeros(N)
    assert function(cuda.array(np.ones(N)), out) == N and (out == 2).all()


def test_arguments_that_overlap_do_so_on_the_device(cuda):
    def function(a, b):
        a += b
        return a[::2], b.sum()

    def overlapping(rng):
        base = rng.integers(0, 9, N + 1)
        return base[1:], base[:-1]

    def interleaved(rng):
        base = rng.integers(0, 9, 2 * N)
        return base[::2], base[::-2]

    cuda.agree(function, overlapping, interleaved, integers(N, N))


def test_a_callback_sees_and_makes_current_data(cuda, capsys):
    def function(x):
        x *= 2
        print(x[0] > 0)
        x.sort()
        x += np.fft.fft(x).real
        return np.median(x) + x

    cuda.agree(function, floats(N), rtol=1e-12)
    assert set(capsys.readouterr().out.split()) == {"True"}


def test_a_library_gets_numpys_arrays_even_if_its_effects_are_unknown(cuda):
    @sdfgjit.jit(strict=True)
    def function(x, file):
        x += 1
        np.save(file, x)
        x *= 2

    function(x := cuda.array(np.ones(N)), file := io.BytesIO())
    assert (np.load(io.BytesIO(file.getvalue())) == 2).all() and (x.get() == 4).all()


def test_recursion_and_swapped_buffers(cuda):
    def halved(x, depth):
        return x if depth == 0 else halved(x[::2] + x[1::2], depth - 1) * 2

    def function(a, b, depth):
        for _ in range(depth):
            a, b = b, a
            a[1:] = b[:-1] + 1
        return halved(a, depth)

    cuda.agree(function, lambda rng: (*floats(1 << 14, 1 << 14)(rng), 3))


def test_a_bad_index_raises_and_keeps_earlier_stores_only(cuda):
    def function(x, k, before, after):
        before += 1
        picked = x[k]
        after[:] = picked

    def make(bad):
        return lambda rng: (rng.random(N), np.r_[np.arange(N - 1), bad], np.zeros(N), np.zeros(N))

    compiled = cuda.agree(function, make(N), make(-N - 1), make(-N))
    with pytest.raises(IndexError, match=f"index {N + 5} is out of bounds"):
        compiled(*make(N + 5)(np.random.default_rng(0)))


def test_the_iterations_before_a_failed_one_have_run(cuda):
    def function(out, a):
        for i in range(len(out)):
            out[i] = a[i + 1]

    cuda.agree(function, floats(N, N + 1), floats(6, 6), floats(N, N))


@pytest.mark.parametrize("bad", [8, 15, 41])
def test_a_failure_stops_the_replays_of_a_graph(cuda, bad):
    def function(x, y, k):
        for t in range(len(k)):
            y[1:] = x[:-1] + 1
            x[:] = y * y[k[t]]

    cuda.agree(function, lambda rng: (*floats(8300, 8300)(rng), np.where(np.arange(43) == bad, N, 0)))
    assert cuda.counts["replays"] == 5


def test_a_raise_that_depends_on_the_data(cuda):
    def function(x):
        x -= 1
        if x.min() < -1.5:
            raise ValueError("too low")
        x *= 3

    cuda.agree(function, floats(N), lambda rng: (rng.random(N),))


def test_an_integer_that_overflows_on_the_device_reruns_in_python(cuda):
    def function(x):
        total = 1
        for i in range(len(x)):
            total *= int(x[i])
        return total

    cuda.agree(function, lambda rng: (np.full(90, 3),), lambda rng: (np.full(9, 3),))


def test_an_array_too_large_for_the_device_is_a_memory_error(cuda):
    @sdfgjit.jit(target="cuda", strict=True)
    def function(x, n):
        return np.ones((n, n, n)) * x[0]

    assert function(np.ones(1), 2).sum() == 8
    with pytest.raises(MemoryError):
        function(np.ones(1), 100_000)


def test_threads_call_at_once(cuda):
    compiled, results = sdfgjit.jit(lambda x: (x * x).sum(), target="cuda", strict=True), {}
    threads = [threading.Thread(target=lambda k=k: results.update({k: compiled(np.full(N, k))})) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {k: N * k * k for k in range(4)}


def test_a_second_compilation_comes_from_the_disk(cuda, monkeypatch):
    def function(x):
        return x + 1

    sdfgjit.jit(function, target="cuda")(np.ones(9))
    monkeypatch.setattr(cuda.device, "build", None)
    assert sdfgjit.jit(function, target="cuda", strict=True)(np.ones(9)).sum() == 18


def test_explain_tells_of_kernels_and_copies(cuda):
    @sdfgjit.jit(target="cuda")
    def function(a, out):
        out[:] = a.sum(axis=1)

    text = str(function.explain(np.ones((600, 512)), np.ones(600)))
    assert "of 600 groups of 256 threads" in text and "reduces with shuffles" in text
    assert text.endswith("copied in: a; copied back: out")


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_without_a_gpu_there_is_code_and_a_clear_error(monkeypatch):
    monkeypatch.delenv("SDFGJIT_CUDA_EMULATE", raising=False)
    compiled = sdfgjit.jit(lambda x: x + 1, target="cuda")
    assert "__global__" in compiled.generate_code(np.ones(3))["kernels.cu"]
    with pytest.raises(DeviceUnavailable, match="SDFGJIT_CUDA_EMULATE=1"):
        compiled(np.ones(3))
