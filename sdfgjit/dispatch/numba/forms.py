"""The types that cross between Numba and us, as plain data, and how their values lie in a frame of 8-byte words.

A frame has each leaf in turn. A scalar takes two words. An array takes its owner, its address, its shape and its
strides in bytes. The owner of a result is a buffer, or 1 + the position of an argument's leaf, or 0 for a global.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError

from sdfgjit.cpu import abi
from sdfgjit.frontend.core.values import DTYPES, PYTHON_DTYPES

# A `Leaf`, a tuple of forms, or a constant: None or a string.
Form = Any
ARRAY_HEAD_WORDS = 2
_DTYPE_NAMES = {dtype.name for dtype in DTYPES}


class Leaf(NamedTuple):
    """The type of a number or an array."""

    dtype: str
    rank: int | None = None  # None for a scalar.
    layout: str = "A"  # "C", "F", or "A" for any.
    is_writeable: bool = True


def words(leaf: Leaf) -> int:
    """Return how many words a leaf takes in a frame."""
    return abi.SCALAR_WORDS if leaf.rank is None else ARRAY_HEAD_WORDS + 2 * leaf.rank


def scalar_type(leaf: Leaf) -> type:
    """Return the class of a leaf's numbers.

    Numba has one type for `float` and `np.float64`, and gives Python the first.
    """
    dtype = np.dtype(leaf.dtype)
    return next((kind for kind, held_as in PYTHON_DTYPES.items() if held_as == dtype), dtype.type)


def is_group(form: Form) -> bool:
    """Return whether a form is a tuple of forms."""
    return isinstance(form, tuple) and not isinstance(form, Leaf)


def leaves(form: Form) -> list[Leaf]:
    """Return the leaves of a form, in order."""
    return flattened(form, form)


def placed(form: Form) -> Iterator[tuple[Leaf, int]]:
    """Yield each leaf with its byte offset in a frame."""
    offset = 0
    for leaf in leaves(form):
        yield leaf, offset
        offset += 8 * words(leaf)


def filled(form: Form, fill: Callable[[Leaf], Any]) -> Any:
    """Return the value of this form whose leaves `fill` makes, in order."""
    if is_group(form):
        return tuple.__new__(type(form), [filled(member, fill) for member in form])
    return fill(form) if isinstance(form, Leaf) else form


def flattened(form: Form, value: Any, members: Callable[[Any], Iterable[Any]] = iter) -> list[Any]:
    """Return the parts of a value that stand where its form has leaves. `members` takes a tuple apart."""
    if is_group(form):
        pairs = zip(form, members(value), strict=True)
        return [leaf for inner, member in pairs for leaf in flattened(inner, member, members)]
    return [value] if isinstance(form, Leaf) else []


def form_of_type(kind: Any) -> Form:
    """Return the form of one of Numba's types. Raises TypingError if it has none."""
    if isinstance(kind, types.BaseTuple):
        return tuple.__new__(getattr(kind, "instance_class", tuple), map(form_of_type, kind))
    if isinstance(kind, types.StringLiteral):
        return kind.literal_value
    if kind is types.none:
        return None
    if type(kind) is types.Array and str(kind.dtype) in _DTYPE_NAMES:
        return Leaf(str(kind.dtype), kind.ndim, kind.layout, kind.mutable)
    if (name := str(types.unliteral(kind))) in _DTYPE_NAMES:
        return Leaf(name)
    raise TypingError(
        f"an sdfgjit function cannot take a {kind} from Numba; "
        "pass arrays, numbers, None, constant strings, or tuples of them"
    )


def type_of_form(form: Form) -> Any:
    """Return Numba's type for a form."""
    if is_group(form):
        return types.BaseTuple.from_types([type_of_form(member) for member in form], type(form))
    if not isinstance(form, Leaf):
        return types.none if form is None else types.literal(form)
    element = getattr(types, "boolean" if form.dtype == "bool" else form.dtype)
    return element if form.rank is None else types.Array(element, form.rank, form.layout, not form.is_writeable)
