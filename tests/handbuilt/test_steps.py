"""A symbolic step is checked when the graph runs."""

import numpy as np
import pytest
from building import builder, mapped


@pytest.mark.parametrize(
    ("ranges", "code", "subset"),
    [("i=0:N:S", "y = 1", "i"), ("", "y[:] = 1", "0:N:S"), ("j=0:1, i=0:N:S + j", "y = 1", "i")],
)
def test_a_symbolic_step_must_be_positive(ranges, code, subset):
    b = builder(A="N")
    b.add_symbol("S")
    mapped(b.add_state(), ranges, code, {}, {"y": f"A[{subset}]"})
    compiled, a = b.build().compile(), np.zeros(5)
    for step in 0, -1:
        with pytest.raises(ValueError, match=f"must be positive, and is {step}"):
            compiled(A=a, S=step)
    compiled(A=a, S=2)
    assert a.tolist() == [1, 0, 1, 0, 1]
