"""Def-use information, backward slices and loop-carried arrays, on traced programs."""

import numpy as np

import sdfgjit
from sdfgjit.analysis.slicing import backward_slice, restricted
from sdfgjit.analysis.swaps import swapped
from sdfgjit.analysis.uses import Uses, read_counts, use_counts
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Check, Repeating, State


def body_of(function, *arguments):
    return sdfgjit.jit(function, strict=True).to_sdfg(*arguments, optimize=False).body


def texts(nodes):
    return [node.line.text for node in nodes]


def staged(a, out):
    once = np.sin(a)
    twice = once + 1.0
    twice[0] = 0.0
    out[:] = twice * twice[::-1]


def test_users_are_in_program_order_and_without_the_allocation():
    body = body_of(staged, np.ones(9), np.ones(9))
    uses = Uses(body)
    assert list(uses.allocations) == ["once", "twice"] and uses.users("nothing") == []
    assert texts(uses.users("twice")) == ["twice = once + 1.0", "twice[0] = 0.0", "out[:] = twice * twice[::-1]"]
    assert uses.writers("twice") == [body[k] for k in uses.positions("twice")[:2]]
    assert (read_counts(body)["twice"], use_counts(body)["twice"]) == (2, 5)


def test_a_temporary_has_one_producer_and_one_consumer():
    uses = Uses(body_of(staged, np.ones(9), np.ones(9)))
    assert texts(uses.temporary("once")[1:]) == ["once = np.sin(a)", "twice = once + 1.0"]
    assert uses.temporary("twice") is None and uses.temporary("a") is None


def test_a_slice_has_what_its_seeds_rest_on_and_no_more():
    def gather(a, index, out):
        for i in range(len(index)):
            out[i] = a[index[i] + 1] * 2.0

    body = body_of(gather, np.ones(9), np.zeros(9, int), np.ones(9))
    checks = [node for node in walk(body) if isinstance(node, Check)]
    kept = State(restricted(body, backward_slice(body, checks, lambda node: node.writes)))
    assert checks and kept.raises and kept.touches & {"a", "index", "out"} == {"index"}


def test_a_loop_knows_the_arrays_that_it_carries():
    def steps(u, w, x, count):
        last = x
        while count > 0:
            u, w = w, u
            x = x + u
            last = x * 2.0
            count -= 1
        return u, last

    body = body_of(steps, np.ones(9), np.ones(9), np.ones(9), 3)
    (block,) = (node for node in body if node.bodies)
    (loop,) = (node for node in block.body if isinstance(node, Repeating))
    successors = {each.reference: each.successor for each in loop.carried}
    first = swapped(list(loop.carried), block.body[: block.body.index(loop)])
    one, other = first
    assert len(successors) == 4 and (successors[one], successors[other]) == (other, one)
    assert {start.container for start in first.values()} == {"u", "w"}
    assert {each.store for each in loop.carried} <= set(loop.handovers)
