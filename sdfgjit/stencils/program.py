"""What a stencil means: its fields, their boundaries, and how far each formula reads."""

import keyword
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sdfgjit.ops.definition import require
from sdfgjit.stencils.language import RESERVED, Access, Formula, Offsets, parse

# For each axis, a number of points at its start and at its end.
Border = tuple[tuple[int, int], ...]
_CONDITIONS = ("copy", "periodic", "shrink")


def _combined(pick: Callable[[Iterable[int]], int], borders: Iterable[Border]) -> Border:
    """The widest or the narrowest of some borders, side by side, as `pick` is `max` or `min`."""
    return tuple((pick(low for low, _ in axis), pick(high for _, high in axis)) for axis in zip(*borders, strict=True))


def evaluated(formula: Formula, value: Mapping[Access, Any]) -> Any:
    """A formula's value, computed by NumPy. The parser has left nothing in the text but arithmetic."""
    names = {access: f"x{k}" for k, access in enumerate(value)}
    scope = {"__builtins__": {}, "np": np, "abs": abs} | {names[access]: each for access, each in value.items()}
    with np.errstate(all="ignore"):
        return eval(formula.text(names.__getitem__), scope)


class Program:
    """A stencil's checked formulas and settings, and the borders that follow from them.

    `skipped` has the points at which each name is not computed. At those of `untouched` no output is stored, and at
    those of `reach` some output meets a boundary.
    """

    def __init__(self, node: Any) -> None:
        self.inputs: tuple[str, ...] = node.inputs
        self.outputs: tuple[str, ...] = node.outputs
        self.formulas = parse(node.code)
        self.accesses = [access for formula in self.formulas.values() for access in formula.accesses]
        self.fields = {access.name: len(access.offsets) for access in self.accesses if access.offsets}
        self._check_names()
        self.boundary = dict.fromkeys(self.fields, "shrink") | _by_name(node.boundary, self.fields, "boundary")
        self.fill = _by_name(node.fill, self.formulas, "fill", self.outputs)
        for name, each in self.boundary.items():
            choices = f"a number or one of {_CONDITIONS}, not {each!r}"
            is_valid = each in _CONDITIONS if isinstance(each, str) else _is_number(each)
            require(is_valid, f"the boundary of `{name}` must be {choices}")
        require(all(map(_is_number, self.fill.values())), f"`fill` must be a number, not {node.fill!r}")
        self._place(_by_name(node.axes, self.fields.keys() & set(self.inputs), "axes"))
        self.no_border: Border = ((0, 0),) * self.ndim
        self.skipped = dict.fromkeys(self.inputs, self.no_border)
        reach = dict(self.skipped)
        for name, formula in self.formulas.items():
            self.skipped[name] = _combined(max, [self.no_border, *map(self._skipped_by, formula.accesses)])
            reaches = (self._moved(reach[access.name], access) for access in formula.accesses)
            reach[name] = _combined(max, [self.no_border, *reaches])
        self.fill = {name: value for name, value in self.fill.items() if self.skipped[name] != self.no_border}
        self.reach = _combined(max, (reach[name] for name in self.outputs))
        kept = (self.no_border if name in self.fill else self.skipped[name] for name in self.outputs)
        self.untouched = _combined(min, kept)

    def has_old_border(self, name: str) -> bool:
        """Whether an output keeps its former values at some points, because they are skipped and not filled."""
        return self.skipped[name] != self.no_border and name not in self.fill

    def offsets(self, access: Access) -> Offsets:
        """An access's offsets along every axis of the domain."""
        given = dict(zip(self.axes[access.name], access.offsets, strict=True)) if access.offsets else {}
        return tuple(given.get(axis, 0) for axis in range(self.ndim))

    def dtypes(self, inputs: Sequence[np.dtype[Any]]) -> dict[str, np.dtype[Any]]:
        """The dtype of every name, given those of the inputs."""
        # Without elements, since made-up ones could give a negative power of an integer.
        values = {name: np.empty(0, dtype) for name, dtype in zip(self.inputs, inputs, strict=True)}
        for name, formula in self.formulas.items():
            read = {x: np.asarray(values[x.name]) if x.offsets else values[x.name] for x in formula.accesses}
            values[name] = evaluated(formula, read)
        return {name: np.asarray(value).dtype for name, value in values.items()}

    def _check_names(self) -> None:
        for name in (*self.inputs, *self.outputs, *self.formulas):
            is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
            require(is_name and name not in RESERVED and name[0] != "_", f"a stencil cannot have the name {name!r}")
            usual = unicodedata.normalize("NFKC", name)
            require(name == usual, f"Python reads the name {name!a} as {usual!a}, so write `{usual}`")
        names = (*self.inputs, *self.outputs)
        require(self.outputs and len(set(names)) == len(names), "a stencil needs an output, and distinct names")
        known = set(self.inputs)
        for name, formula in self.formulas.items():
            require(name not in known, f"the stencil assigns its input `{name}`")
            for read, offsets in formula.accesses:
                require(read in known, f"`{read}` is neither an input of the stencil nor assigned before")
                is_even = len(offsets or ()) == self.fields.get(read, 0) or not (offsets or read in self.inputs)
                require(is_even, f"`{read}` needs the same number of offsets wherever it is read")
            known.add(name)
        read_names = {access.name for access in self.accesses}
        for name in names:
            is_used = name in (read_names if name in self.inputs else self.formulas)
            require(is_used, f"the stencil never {'reads' if name in self.inputs else 'assigns'} `{name}`")

    def _place(self, given: Mapping[str, Any]) -> None:
        """Set `axes` and `ndim`: which of the domain's axes each field has, and how many the domain has."""
        for name, axes in given.items():
            is_valid = isinstance(axes, tuple) and all(type(axis) is int and 0 <= axis < 32 for axis in axes)
            is_valid = is_valid and list(axes) == sorted(set(axes)) and len(axes) == self.fields[name]
            require(is_valid, f"the axes of `{name}` must be {self.fields[name]} increasing numbers, not {axes!r}")
        self.axes: dict[str, Offsets] = dict.fromkeys(self.inputs, ())
        self.axes |= {name: given.get(name, tuple(range(count))) for name, count in self.fields.items()}
        spanned = {axis for name in self.inputs for axis in self.axes[name]}
        self.ndim = len(spanned)
        require(spanned and max(spanned) < self.ndim, "a stencil needs an axis, and an input along each of its axes")
        for name, count in self.fields.items():
            remedy = "; say in `axes` which it has" if name in self.inputs else ""
            require(name in given or count == self.ndim, f"`{name}` has {count} of the {self.ndim} axes{remedy}")

    def _skipped_by(self, access: Access) -> Border:
        """The border on which an access has no value."""
        if not access.offsets:
            return self.skipped[access.name]
        return self._moved(self.no_border, access) if self.boundary[access.name] == "shrink" else self.no_border

    def _moved(self, border: Border, access: Access) -> Border:
        """A border as it is seen through an access's offsets."""
        return tuple((low - by, high + by) for (low, high), by in zip(border, self.offsets(access), strict=True))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex))


def _by_name(setting: Any, known: Iterable[str], title: str, everyone: Iterable[str] | None = None) -> dict[str, Any]:
    """A setting's value for each name. It is one value for everyone, or pairs of a name and a value."""
    if not isinstance(setting, tuple):
        return {} if setting is None else dict.fromkeys(everyone or known, setting)
    for pair in setting:
        require(isinstance(pair, tuple) and len(pair) == 2, f"`{title}` must be a dict by name, not {setting!r}")
        require(pair[0] in known, f"`{title}` has {pair[0]!r}, and can have only {sorted(known)}")
    return dict(setting)
