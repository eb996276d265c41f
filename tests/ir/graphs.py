"""Shorthand for SDFGs that are built by hand."""

from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import FLOAT64, Read, constant, operation
from sdfgjit.ir.index import as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Loop, Map, Tasklet
from sdfgjit.ir.sdfg import SDFG, Parameter

N, i, j = symbol("N"), symbol("i"), symbol("j")


def at(container, *position):
    return Memlet.element(container, [as_index(index) for index in position])


def read(container, *position):
    return Read(FLOAT64, at(container, *position))


def number(value):
    return constant(value, FLOAT64)


def add(left, right):
    return operation("add", FLOAT64, left, right)


def store(output, value=None, wcr=None):
    return Tasklet(output, value or number(1), wcr)


def mapped(index, start, stop, *body):
    return Map(index.name, as_index(start), as_index(stop), body)


def looped(index, start, stop, *body):
    return Loop(index.name, as_index(start), as_index(stop), body)


def argument(*shape):
    dense = Array.dense(FLOAT64, shape)
    return Array(FLOAT64, dense.shape, dense.strides, transient=False, order=dense.order)


def graph(*body, **fields):
    """A function of the vectors x and y, of N elements, and the matrix A, of N by N."""
    arguments = {"x": argument(N), "y": argument(N), "A": argument(N, N)}
    return SDFG("f", arguments, {"N": Parameter("x", "shape")}, body, **fields)
