"""The text form of SDFGs and expressions."""

from ir.graphs import N, add, at, graph, i, looped, mapped, number, read, store

from sdfgjit.ir.data import Array, Reference
from sdfgjit.ir.expr import FLOAT64, INT64, at_most, cast, index_value
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Assign, Bind, Block, Branch, Break, Check, Failure, Free, Return, State, While
from sdfgjit.ir.printer import format_expr, format_node
from sdfgjit.ops.products import Product

TEXT = """\
sdfg f(x: float64[N], y: float64[N], A: float64[N, N]):
  overlapping x, y
  prologue:
    check 1 <= N else IndexError
  alloc t: float64[N, N] strides [1, N]
  bind r: float64[N] to t[0, 1]
  state:
    map i in 0:N:
      y[0] <add>= x[i] + 2.0
  loop i in 1:N - 1:
    k := int64(x[i - 1])
  block done:
    while:
      if N <= 3:
        break done
      else:
        s = 1.0
  free t
  return s, y[0:N]"""


def test_every_kind_of_node():
    sdfg = graph(
        Alloc("t", Array.dense(FLOAT64, (N, N), (1, 0))),
        Bind("r", Reference(FLOAT64, (N,), (ONE,)), at("t", 0, 1)),
        State((mapped(i, 0, N, store(at("y", 0), add(read("x", i), number(2)), "add")),)),
        looped(i, 1, N - 1, Assign("k", cast(read("x", i - 1), INT64))),
        Block("done", (While((Branch(at_most(N, 3), (Break("done"),), (store(at("s")),)),)),)),
        Free("t"),
        Return(0, (read("s"), Memlet.whole("y", (N,)))),
        prologue=(Check(at_most(1, N), Failure(IndexError, "empty")),),
        overlapping=(frozenset("xy"),),
    )
    assert str(sdfg) == TEXT


def test_nested_operations_are_bracketed():
    assert format_expr(add(read("s"), add(cast(index_value(i + 1), FLOAT64), read("t")))) == (
        "s + (float64((i + 1)) + t)"
    )


def test_shared_subexpressions_are_printed_once():
    expr = read("s")
    for _ in range(60):
        expr = add(expr, expr)
    assert format_expr(expr).startswith("$58 + $58 where $0 = (s + s); $1 = ($0 + $0);")


def test_a_library_node_lists_its_operands():
    node = Product(Memlet.whole("x", (N,)), Memlet.whole("y", (N,)), Memlet.element("s"), number(2))
    assert format_node(node) == "Dot(a=x[0:N], b=y[0:N], out=s, alpha=2.0, accumulate=False)"
