"""Whatever `save` writes, `load` reads, with every field."""

import runpy
from dataclasses import fields, replace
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


def names_of(kind):
    return {field.name for field in fields(kind)}


@pytest.mark.parametrize("name", schema.NODES)
def test_the_schema_has_every_field_of_a_node(name):
    kind, saved = schema.NODES[name]
    assert {"line", *saved} == names_of(kind)


def test_the_schema_has_every_node_that_needs_no_python():
    kinds = {kind for kind in vars(nodes).values() if isinstance(kind, type) and issubclass(kind, nodes.Node)}
    abstract = {nodes.Node, nodes.Counted, nodes.Invocation, nodes.StreamAccess}
    assert kinds - abstract - {kind for kind, _ in schema.NODES.values()} == {nodes.Callback}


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
