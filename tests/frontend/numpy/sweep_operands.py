"""The operands of the sweep, drawn over dtypes, shapes, layouts and special values."""

from dataclasses import dataclass, replace

import numpy as np

from sdfgjit.frontend.core.values import DTYPES

_LAYOUTS = ("C", "F", "strided", "reversed", "broadcast", "rotated")
_SHAPES = ((), (0,), (1,), (5,), (3, 4), (4, 3), (1, 3), (3, 1), (0, 3), (2, 3, 4), (3, 1, 2))
_LONG_SHAPES = ((1500,), (131,), (3, 130), (70, 9), (9, 10, 11))
NAMES = frozenset("a b c mask ints u w rising idx m t square triples varied definite s k n f".split())


@dataclass(frozen=True)
class Setting:
    dtype: str
    other_dtype: str
    shape: tuple[int, ...]
    layout: str = "C"
    other_layout: str = "C"
    is_special: bool = False
    seed: int = 0

    @staticmethod
    def drawn(rng):
        def pick(options):
            return options[rng.integers(len(options))]

        dtypes = [dtype.name for dtype in DTYPES] + ["float64"] * 5 + ["float32", "int64"]
        kinds = pick(dtypes), pick(dtypes), pick(_SHAPES + _LONG_SHAPES), pick(_LAYOUTS), pick(_LAYOUTS)
        return Setting(*kinds, seed=int(rng.integers(10**6)))

    def resized(self):
        """Other extents, which leave those of 0 and 1 as they are."""
        return replace(self, shape=tuple(n + 2 * (n > 1) for n in self.shape), is_special=bool(self.seed % 2))

    def operands(self, names):
        rng = np.random.default_rng(self.seed)
        own, other = np.dtype(self.dtype), np.dtype(self.other_dtype)
        length = max(self.shape, default=2) if all(self.shape) else 0
        plane, cube = (*self.shape, 2, 3)[:2], (*self.shape, 2, 3, 2)[:3]

        def array(shape, dtype=own, layout=self.layout):
            return _laid_out(_values(rng, shape, dtype, self.is_special), layout)

        makers = {
            # Of the setting's shape; `c` has the other dtype.
            "a": lambda: array(self.shape),
            "b": lambda: array(self.shape, layout=self.other_layout),
            "c": lambda: array(self.shape, other, self.other_layout),
            "mask": lambda: array(self.shape, np.dtype(bool), self.other_layout),
            "ints": lambda: _laid_out(rng.integers(-3, 4, self.shape), self.other_layout),
            # Vectors of one length, and positions in them.
            "u": lambda: array((length,)),
            "w": lambda: array((length,), layout=self.other_layout),
            "rising": lambda: np.sort(array((length,))),
            "idx": lambda: np.array([1, 0, 1, 2]) - (self.layout == "reversed"),
            # Of other ranks.
            "m": lambda: array(plane),
            "t": lambda: array(cube),
            "square": lambda: array((3, 3)),
            "triples": lambda: array((length, 3)),
            # No row or column is constant, which would leave its variance to rounding.
            "varied": lambda: array((4, length + 2), layout=self.layout.replace("broadcast", "C")),
            "definite": lambda: _laid_out((np.eye(3) * 5 + 1).astype(own), self.layout),
            # A NumPy scalar, and Python's numbers.
            "s": lambda: array((), layout="C")[()],
            "k": lambda: 2,
            "n": lambda: 3,
            "f": lambda: 1.5,
        }
        return [makers[name]() for name in names]


def _values(rng, shape, dtype, is_special):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = (_values(rng, shape, values.real.dtype, each) for each in (is_special, False))
        return values
    if dtype.kind == "f":
        values, special = np.asarray(rng.normal(0, 2, shape), dtype), [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1]
    else:
        limits = np.iinfo(dtype)
        values, special = np.asarray(rng.integers(max(limits.min, -5), 6, shape), dtype), [limits.min, limits.max, 0]
    if is_special:
        # In a long array, few enough to leave some sums finite.
        is_replaced = rng.random(shape) < min(0.4, 4 / max(values.size, 1))
        np.copyto(values, rng.choice(np.array(special, dtype), shape), where=is_replaced)
    return values


def _laid_out(values, layout):
    values = np.asarray(values)
    if layout == "C" or not values.ndim:
        return values
    if layout == "F":
        return np.asfortranarray(values)
    if layout == "strided":
        return np.repeat(values, 2, -1)[..., ::2]
    if layout == "reversed":
        return np.flip(np.flip(values).copy())
    if layout == "rotated":
        return np.moveaxis(np.moveaxis(values, 0, -1).copy(), -1, 0)
    return np.broadcast_to(values[:1], values.shape)
