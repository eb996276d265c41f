"""Whatever `save` writes, `load` reads, with every field."""

import runpy
from dataclasses import MISSING, fields, replace
from pathlib import Path

import numpy as np
import pytest
from building import reloaded

import sdfgjit
from sdfgjit import SDFG
from sdfgjit.files import schema
from sdfgjit.files.writing import encoded
from sdfgjit.ir import nodes
from sdfgjit.ir import sdfg as ir
from sdfgjit.ir.bodies import walk
from sdfgjit.ops.products import Product


def names_of(kind):
    return {field.name for field in fields(kind)}


# The fields that files of format 2 have. One that is renamed or dropped needs a new format, and a migration.
FORMAT_2 = {
    "tasklet": "output value wcr",
    "check": "condition failure",
    "map": "symbol start stop body parallel",
    "state": "body",
    "loop": "symbol start stop body regroup is_sum",
    "while": "body",
    "branch": "condition then otherwise",
    "block": "label body",
    "break": "label",
    "return": "exit values is_for_python",
    "raise": "failure",
    "assign": "symbol value",
    "alloc": "container data",
    "free": "container",
    "bind": "container data source",
    "call": "arguments results shared callee writes_arguments",
    "push": "arguments results shared stream",
    "pop": "arguments results shared stream",
    "concurrent": "body",
    "process": "name after body",
    "library": "definition operands",
    "gemm": "a b out alpha accumulate",
}


@pytest.mark.parametrize("name", FORMAT_2)
def test_a_node_keeps_its_saved_fields_and_a_new_one_has_a_default(name):
    saved, old = schema.saved_fields(schema.NODES.get(name, Product)), FORMAT_2[name].split()
    assert set(old) <= {field.name for field in saved}
    assert all(field.default is not MISSING for field in saved if field.name not in old)


def solved(a, b):
    return np.linalg.solve(np.linalg.cholesky(a @ a.T), a @ (a @ b)) + b @ b


@pytest.mark.parametrize("optimize", [False, True])
def test_our_library_calls_are_saved(optimize):
    a, b = np.eye(3) + 1, np.arange(3.0)
    sdfg = sdfgjit.jit(solved).to_sdfg(a, b, optimize=optimize)
    assert str(reloaded(sdfg)) == str(sdfg)
    np.testing.assert_allclose(reloaded(sdfg).compile()(a, b), solved(a, b))


def test_the_schema_has_every_node_that_needs_no_python():
    kinds = {kind for kind in vars(nodes).values() if isinstance(kind, type) and issubclass(kind, nodes.Node)}
    abstract = {nodes.Node, nodes.Counted, nodes.Invocation, nodes.StreamAccess}
    assert kinds - abstract - set(schema.NODES.values()) == {nodes.Callback}


def running_total(a):
    return np.cumsum(a)


def test_every_field_of_a_graph_and_a_descriptor_is_written():
    graph = encoded(sdfgjit.jit(running_total).to_sdfg(np.ones(9)))["sdfg"]
    assert graph.keys() == names_of(ir.SDFG) - {"names"}  # Those are gathered again.
    assert graph["arguments"][0][1].keys() == {"kind"}.union(*map(names_of, schema.DESCRIPTORS.values()))
    assert len(fields(nodes.Failure)) == 4


def test_a_sum_stays_one():
    saved_now = reloaded(sdfgjit.jit(running_total).to_sdfg(np.ones(9), optimize=False))
    for sdfg in saved_now, SDFG.load(Path(__file__).parent / "format2.sdfg"):
        assert [node.is_sum for node in walk(sdfg.body) if isinstance(node, nodes.Loop)] == [True]
        assert sdfg.compile()(np.ones(4)).tolist() == [1, 2, 3, 4]


def test_a_long_chain_of_elifs_is_loaded(tmp_path):
    cases = [f"    elif a[0] < {k}: a[1] = {k}" for k in range(1, 400)]
    (path := tmp_path / "program.py").write_text("\n".join(["def f(a):", "    if a[0] < 0: a[1] = 0", *cases, ""]))
    loaded = reloaded(sdfgjit.jit(runpy.run_path(str(path))["f"]).to_sdfg(np.ones(2), optimize=False))
    loaded.compile(optimize=False)(a := np.array([397.5, 0]))
    assert a[1] == 398


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    sdfg, body = sdfgjit.jit(running_total).to_sdfg(np.ones(9)), ()
    for depth in range(schema.DEEPEST_BODY + 1):
        body = (nodes.Block(f"block{depth}", body),)
    for broken in body, (nodes.Break("nowhere"),):
        with pytest.raises(ValueError, match="cannot be saved"):
            replace(sdfg, body=broken).save(tmp_path / "graph.sdfg")
    assert not list(tmp_path.iterdir())
