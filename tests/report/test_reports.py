"""explain, profile and the drawings."""

import re
import time
from html.parser import HTMLParser

import numpy as np
import pytest
from building import builder, mapped

import sdfgjit


def mixed(a, b, v, index):
    doubled = 2.0 * a
    product = (doubled + 1.0) @ b
    row = np.tanh(product) @ v
    waves = np.sin(a) / (1.0 + a)
    print(waves[0, 0])
    for i in range(1, len(v)):
        v[i] = v[i - 1] * 0.5 + row[i]
    for i in range(len(v)):
        for j in range(i):
            b[i, j] = a[i, j] + 1.0
    total = 0.0
    for i in range(len(v)):
        total += v[index[i]]
    return total


def notes_by_line(function, *arguments):
    report = sdfgjit.jit(function).explain(*arguments)
    sections = re.findall(r"^(?:\S+:\d+: )?(\S.*)((?:\n    .*)*)", str(report), re.MULTILINE)
    return dict(sections) | {"all": str(report)}


@pytest.fixture(scope="module")
def notes():
    return notes_by_line(mixed, np.ones((100, 100)), np.ones((100, 100)), np.ones(100), np.zeros(100, int))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("doubled = 2.0 * a", r"fused into line \d+, so its result is never stored"),
        ("product = (doubled + 1.0) @ b", "calls BLAS for Gemm"),
        ("product = (doubled + 1.0) @ b", "allocates float64.*an operand of a library call"),
        ("row = np.tanh(product) @ v", "not sent to BLAS: a product with a vector"),
        ("waves = np.sin(a) / (1.0 + a)", "operations|fused into"),
        ("print(waves[0, 0])", "calls back into Python for print"),
        ("for i in range(1, len(v)):", r"stay in order: a trip writes v\[i\d* \+ 1\], and a later one reads v\[i\d*\]"),
        ("v[i] = v[i - 1] * 0.5 + row[i]", "not vectorized: its trips stay in order"),
        ("for j in range(i):", "independent"),
        ("b[i, j] = a[i, j] + 1.0", "runs on threads"),
        ("b[i, j] = a[i, j] + 1.0", r"vectorized, \d+ elements"),
        ("b[i, j] = a[i, j] + 1.0", r"operations: \S+\*\(\S+ - 1\)/2 = 4,950; bytes moved: .* = 79,200"),
        ("total += v[index[i]]", "checks at run time for IndexError"),
        ("Guards:", "v.shape0 == b.shape1|b.shape1 == v.shape0"),
        ("all", "prange or fastmath"),
        ("all", r"In all: operations: .* = 2,0\d\d,\d\d\d; "),
    ],
)
def test_explain_says_what_was_done_and_why_not(notes, line, expected):
    assert re.search(expected, notes[line]), notes["all"]


def held_back(u, table, index, small, counts):
    waves = np.sin(u)
    u[1:-1] = waves[2:] + waves[:-2]
    u[0] = u[1]
    small[:4] += 1.0
    for i in range(1, len(index)):
        small[i] = small[i - 1] + table[index[i]]
    for i in range(len(index)):
        u[i, 0] = table[index[i]]
    unused = u * 3.0  # noqa: F841
    return counts @ counts


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("waves = np.sin(u)", "not fused away: its elements are read several times"),
        ("u[0] = u[1]", "not on threads: it is a border of an array that another map sweeps"),
        ("small[:4] += 1.0", "not on threads: it is too small"),
        ("for i in range(1, len(index)):", "stay in order: it may raise after storing"),
        ("for i in range(1, len(index)):", "checks are not made ahead: a trip writes small"),
        ("for i in range(len(index)):", "independent once its checks are known to hold"),
        ("unused = u * 3.0  # noqa: F841", "removed, since nothing uses its result"),
        ("return counts @ counts", "not sent to BLAS: it has no products of int64"),
    ],
)
def test_explain_gives_the_reasons_that_the_passes_have_recorded(reasons, line, expected):
    assert expected in reasons[line], reasons["all"]


@pytest.fixture(scope="module")
def reasons():
    return notes_by_line(held_back, np.ones((9, 9)), np.ones(9), np.zeros(9, int), np.ones(9), np.ones((9, 9), int))


def uneven(a, pause):
    b = a + 1.0
    c = b * a
    for _ in range(3):
        time.sleep(pause)
        a += c.sum()
    return c


def test_profile_charges_each_line_and_runs_the_function_once():
    a = np.ones(1000)
    profile = sdfgjit.jit(uneven).profile(a, 0.02)
    assert (profile.result == 2).all() and (a == 6001).all()
    seconds = {tuple(line.text for line in lines): own for lines, own in profile.seconds.items()}
    assert seconds[("time.sleep(pause)",)] >= 0.06 and any("c = b * a" in lines for lines in seconds)
    assert re.search(r"ms .*% .*time\.sleep\(pause\)", str(profile))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


MARKUP = '<script>alert("x")</script> &lt; \\N $title'


def marked(a):
    if a[0] < 0:  # </pre><script>alert(1)</script>
        raise ValueError("<script>alert(2)</script>")
    return np.sqrt(a) + a.sum()


def test_the_page_is_self_contained_and_links_lines_to_nodes(tmp_path):
    sdfgjit.jit(marked).to_sdfg(np.ones(9)).to_html(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("svg"), tags.count("script")) == (2, 1)
    assert not any("src" in own or "href" in own or "xlink:href" in own for _, own in page.tags)
    assert any("# </pre><script>alert(1)</script>" in text for text in page.texts)
    drawn = {name for _, own in page.tags for name in own.get("class", "").split() if name.startswith("line")}
    assert drawn and drawn <= {own.get("data-line") for _, own in page.tags}


def test_labels_stay_text():
    b = builder(MARKUP, A="N")
    b.add_stream("pipe", np.float64)
    state = b.add_state()
    mapped(state, "i=0:N", "p = i", {}, {"p": "pipe"}, name="<script>")
    mapped(state, "i=0:N", "a = p", {"p": "pipe"}, {"a": "A[i]"})
    sdfg = b.build()
    for text, scripts in ((sdfg._repr_svg_(), 0), (sdfg.to_html(), 1)):
        page = Page(text)
        assert [tag for tag, _ in page.tags].count("script") == scripts
        assert any(MARKUP in each for each in page.texts) and "process <script>" in page.texts


def test_a_state_has_an_access_node_for_each_version():
    b = builder(x="N", y="N")
    state = b.add_state()
    mapped(state, "i=0:N", "b = a", {"a": "x[i]"}, {"b": "y[i]"})
    mapped(state, "i=1:N", "b = a", {"a": "y[i - 1]"}, {"b": "x[i]"})
    dot = b.build().to_dot()
    assert (dot.count('label="x"'), dot.count('label="y"')) == (2, 1) and 'label=" y[0:N - 1]"' in dot


def test_a_large_graph_is_drawn_with_its_deepest_scopes_closed(monkeypatch):
    sdfg = sdfgjit.jit(marked).to_sdfg(np.ones(9))
    assert " nodes)" not in sdfg.to_svg()
    monkeypatch.setattr("sdfgjit.report.drawing._MOST_NODES", 5)
    assert " nodes)" in sdfg.to_svg()


def test_without_graphviz_there_is_text_and_a_remedy(monkeypatch):
    monkeypatch.setattr("sdfgjit.report.rendering.is_available", lambda: False)
    sdfg = sdfgjit.jit(marked).to_sdfg(np.ones(9))
    assert sdfg._repr_svg_() is None and sdfg.to_dot().startswith("digraph")
    with pytest.raises(ImportError, match="`draw` extra"):
        sdfg.to_svg()
