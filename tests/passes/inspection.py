"""Looks inside optimized SDFGs."""

import numpy as np

import sdfgjit
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Storage
from sdfgjit.ops.products import is_product


def optimized(function, make, **options):
    return sdfgjit.jit(strict=True, **options)(function).to_sdfg(*make(np.random.default_rng(0)))


def found(sdfg, kind):
    """The nodes of a class, or the products that apply a library node such as `Gemm`."""
    return [node for node in walk(sdfg.body) if isinstance(node, kind) or is_product(node, kind)]


def heap_arrays(sdfg, ndim=None):
    """The allocations, apart from the threads' copies of reduction targets."""
    allocations = (n for n in found(sdfg, nodes.Alloc) if n.data.storage is Storage.HEAP)
    return [n for n in allocations if not n.container.startswith("partials") and ndim in (None, len(n.data.shape))]


def threaded(sdfg):
    return [node for node in found(sdfg, nodes.Map) if node.parallel]


def passes_over(sdfg, container):
    """How many threaded maps read the container."""
    return sum(container in node.reads for node in threaded(sdfg))


def whole_numbers(*shapes, extra=()):
    """Floats that stay exact however sums are grouped."""
    return lambda rng: (*(rng.integers(-4, 5, shape).astype(float) for shape in shapes), *extra)


def reals(*shapes, extra=()):
    return lambda rng: (*(rng.random(shape) for shape in shapes), *extra)
