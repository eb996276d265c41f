"""Saving and loading, and files that are not what was saved."""

import copy
import json
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from agreement import assert_same
from building import builder, loop, mapped, reloaded

import sdfgjit
from benchmarks.suites.builtin import load_cases
from sdfgjit import SDFG, InvalidSDFG, Memlet
from sdfgjit.files import container, schema
from sdfgjit.ir.bodies import walk
from sdfgjit.nodes import Gemv

# Saved by the first release, from `built()` and `traced()`. Never write them again.
FIXTURES = Path(__file__).parent


def built():
    b = builder("built", A="N, N", x="N", y="N", largest="1")
    b.add_symbol("alpha", np.float32)
    b.add_stream("pipe", np.float64, 2, location={"bank": 1})
    b.add_transient("tmp", ["N"], np.float64, alignment=4, storage="device")
    first, body = b.add_state(), b.add_state()
    gemv = first.add_node(Gemv(alpha=0.5, transpose=True))
    first.add_edge(first.add_read("A"), None, gemv, "a", Memlet("A"))
    first.add_edge(first.add_read("x"), None, gemv, "x", Memlet("x"))
    first.add_edge(gemv, "y", first.add_write("tmp"), None, Memlet("tmp"))
    mapped(body, "i=0:N", "p = alpha * t", {"t": "tmp[(i + k) % N]"}, {"p": "pipe"})
    mapped(body, "i=0:N", "y = p", {"p": "pipe"}, {"y": Memlet("y[i]", wcr="add")})
    farthest = Memlet("largest[0]", wcr="lambda a, b: a if abs(a) > abs(b) else b", identity=0)
    mapped(loop(b, first, body, body, "k", 0, "k < 2"), "i=0:N", "out = -y[i % 3]", {"y": "y[:3]"}, {"out": farthest})
    return b.build()


def check_built(sdfg):
    a, x, y, largest = np.arange(9.0).reshape(3, 3), np.ones(3), np.zeros(3), np.zeros(1)
    sdfg.compile()(A=a, x=x, y=y, largest=largest, alpha=4)
    assert list(y) == [42, 54, 48] and largest == -54


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def varied(a, v, n):
    gram = a @ a.T + np.eye(len(a))
    solution = np.linalg.solve(gram, np.linalg.cholesky(gram) @ a @ v)
    while solution.max() > 0.01:
        solution = solution.reshape(-1, 1)[:, 0] / 2
    if n < 0:
        raise KeyError(n)
    return solution * 1j, fibonacci(n)


def varied_arguments():
    return np.arange(144.0).reshape(12, 12) % 7, np.ones(12), 15


def traced():
    return sdfgjit.jit(varied).to_sdfg(*varied_arguments())


def check_traced(sdfg):
    solution, number = sdfg.compile()(*varied_arguments(), **dict.fromkeys(list(sdfg.arguments)[3:], 1000))
    assert np.allclose(solution, varied(*varied_arguments())[0]) and number == 610


def test_the_files_of_format_1_still_load():
    check_built(SDFG.load(FIXTURES / "format1.sdfg"))
    check_traced(SDFG.load(FIXTURES / "format1_traced.sdfg"))


def test_a_round_trip_changes_nothing():
    for sdfg, check in ((built(), check_built), (built().optimize(), check_built), (traced(), check_traced)):
        loaded = reloaded(sdfg)
        assert str(loaded) == str(sdfg) and loaded.data == sdfg.data
        assert [n.line and n.line.text for n in walk(loaded.body)] == [n.line and n.line.text for n in walk(sdfg.body)]
        check(loaded)


@pytest.mark.parametrize("case", load_cases("S"), ids=lambda case: case.name)
def test_benchmark_kernels_survive(case):
    function, inputs = case.function.load(), case.make_inputs()
    arguments = [inputs[name] for name in case.arguments]
    sdfg, outcomes = sdfgjit.jit(function).to_sdfg(*arguments, optimize=False), []
    assert str(reloaded(optimized := sdfg.optimize())) == str(optimized)
    for each in (sdfg, reloaded(sdfg)):
        given = copy.deepcopy(arguments)
        outcomes.append((each.compile()(*given), given))
    assert_same(*outcomes)
    function(*arguments)
    assert_same(arguments, outcomes[1][1], rtol=1e-6)


class OwnError(Exception):
    pass


def raising(a):
    if a[0]:
        raise OwnError


@pytest.mark.parametrize(
    ("function", "reason"), [(lambda a: np.sort(a), "calls back for np.sort"), (raising, "OwnError")]
)
def test_what_needs_python_is_refused_and_the_old_file_stays(function, reason, tmp_path):
    (path := tmp_path / "graph.sdfg").write_text("old")
    with pytest.raises(ValueError, match=reason):
        sdfgjit.jit(function).to_sdfg(np.zeros(3)).save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_callbacks_do_not_run_without_their_function():
    with pytest.raises(InvalidSDFG, match="has callbacks"):
        sdfgjit.jit(lambda a: np.sort(a)).to_sdfg(np.zeros(3)).compile()


@pytest.fixture
def document():
    return json.loads((FIXTURES / "format1.sdfg").read_text())


def loaded_from(document, tmp_path):
    document["sha256"] = container.checksum(document["content"])
    (path := tmp_path / "edited.sdfg").write_text(json.dumps(document))
    return SDFG.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_another_editor_may_save_it(document, encoding, tmp_path):
    (path := tmp_path / "graph.sdfg").write_text(
        json.dumps(document, indent=2, sort_keys=True), encoding, newline="\r\n"
    )
    assert str(SDFG.load(path)) == str(SDFG.load(FIXTURES / "format1.sdfg"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged.*not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"type": "SDFG"}', "not an SDFG that sdfgjit has saved"),
        (lambda text: text.replace('"add"', '"multiply"'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "format 3, newer"),
        (lambda text: text + " " * container.LARGEST_FILE, "larger than 64 MiB"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(damage, message, tmp_path):
    (path := tmp_path / "graph.sdfg").write_text(damage((FIXTURES / "format1.sdfg").read_text()))
    with pytest.raises(InvalidSDFG, match=f"graph.sdfg .*{message}"):
        SDFG.load(path)


def test_a_file_names_no_code_and_no_other_file(document, tmp_path):
    assert str(FIXTURES.parent) not in json.dumps(document)
    (secret := tmp_path / "secret.txt").write_text("hidden\n" * 100)
    document["content"]["lines"] = [[str(secret), 5, "shown"]] * len(document["content"]["lines"])
    page = loaded_from(document, tmp_path).to_html()
    assert "shown" in page and "hidden\n" not in page and "</span>hidden" not in page
    for old, new, message in (
        ("sdfgjit.nodes.Gemv", "os.system", "import the module"),
        ("IndexError", "SystemExit", "exception 'SystemExit' is unknown"),
        ("index {}", "index {0.__class__}", "not a plain template"),
        ('"absolute"', '"load"', "not an expression"),
    ):
        assert old in json.dumps(document)
        with pytest.raises(InvalidSDFG, match=message):
            loaded_from(json.loads(json.dumps(document).replace(old, new)), tmp_path)


def test_a_short_file_cannot_describe_a_huge_index(document, tmp_path):
    indices = document["content"]["indices"]
    for _ in range(60):
        indices += [[0, [1, ["floordiv", len(indices) - 1, len(indices) - 1]]]]
    with pytest.raises(InvalidSDFG, match=r"too large|normal form"):
        loaded_from(document, tmp_path)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


def mutated(document, random):
    found = list(places(document["content"]))
    for _ in range(random.randint(1, 2)):
        (owner, key), (other, other_key) = random.choice(found), random.choice(found)
        odd = [
            None,
            True,
            -1,
            0,
            1,
            3,
            2**70,
            0.5,
            "",
            "N",
            "#python",
            "_0",
            [],
            {},
            [[]],
            *schema.NODES,
            *schema.DTYPES,
        ]
        owner[key] = copy.deepcopy(random.choice([random.choice(odd), other[other_key], random.randrange(20)]))
    return document


@pytest.mark.parametrize("name", ["format1.sdfg", "format1_traced.sdfg"])
def test_a_fuzzed_file_loads_or_is_refused(name, tmp_path, rounds=400, seed=0):
    text, random, refused = (FIXTURES / name).read_text(), Random(seed), 0
    for _ in range(rounds):
        try:
            assert re.match("sdfg ", str(loaded_from(mutated(json.loads(text), random), tmp_path)))
        except InvalidSDFG:
            refused += 1
    assert rounds / 2 < refused < rounds
