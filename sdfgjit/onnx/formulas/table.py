"""The table of formulas, and what they share.

A signature says what is handled: an attribute that it lacks, or a value outside a `Literal`, is refused. A parameter
`count` gets the number of outputs.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np

from sdfgjit.ops.definition import require

F = TypeVar("F", bound=Callable[..., Any])

Tensor = Any
# An input that gives sizes or axes. It arrives as a tuple, whose members tracing can reason about.
Ints = Annotated[Any, "integers"]
# Likewise for scales.
Reals = Annotated[Any, "reals"]
Flag = Literal[0, 1]

# By their numbers in `TensorProto.DataType`.
DTYPES: dict[int, np.dtype[Any]] = dict(
    zip((1, 2, 3, 4, 5, 6, 7, 9, 11, 12, 13), map(np.dtype, "f4 u1 i1 u2 i2 i4 i8 ? f8 u4 u8".split()), strict=True)
)


class Formula(NamedTuple):
    """The NumPy function for some versions of an operator."""

    function: Callable[..., Any]
    # Whether a call leaves a library node in the graph. Otherwise it is expanded where it is called.
    stays_whole: bool
    most_outputs: int | None
    # The function's own, and then those that it passes on.
    parameters: Mapping[str, Parameter]


# By name, and then by the first version that each holds for.
FORMULAS: defaultdict[str, dict[int, Formula]] = defaultdict(dict)


def defines(
    name: str, since: int = 1, stays_whole: bool = False, most_outputs: int | None = None, passes_to: Any = None
) -> Callable[[F], F]:
    """A decorator that registers the formula for an operator, from the version `since` on.

    A formula with `**attributes` also handles the parameters of the function `passes_to`, which it hands them to.
    """

    def register(function: F) -> F:
        parameters = {**signature(function).parameters, **(signature(passes_to).parameters if passes_to else {})}
        FORMULAS[name][since] = Formula(function, stays_whole, most_outputs, parameters)
        return function

    return register


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the first, as a constant of the trace."""
    require(-rank <= axis < rank, "an axis is out of range")
    return tuple(range(rank))[axis]


def as_dtype(x: Tensor, dtype: Any) -> Tensor:
    """The tensor in a dtype, without a copy if it has that already."""
    return x if x.dtype == dtype else x.astype(dtype)


def lowest(dtype: Any) -> Any:
    """The least value of a dtype."""
    return -np.inf if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def padded(x: Tensor, widths: list[tuple[int, int]], filler: Any) -> Tensor:
    """The tensor with a constant border. Unlike that of `np.pad`, the layout does not depend on the sizes."""
    spans = [(before, before + n, before + n + after) for n, (before, after) in zip(x.shape, widths, strict=True)]
    y = np.full([span[2] for span in spans], filler, x.dtype)
    y[tuple([slice(span[0], span[1]) for span in spans])] = x
    return y


def stretched(x: Tensor, like: Tensor) -> Tensor:
    """An operand broadcast to the shape of another, which must not itself have to broadcast."""
    return np.broadcast_to(x, like.shape)
