"""An instance that the traced code makes and Python does not keep. It is just its fields, until it is boxed.

It is held in the first of these ways that suits the place where it is made:

- *As a value.* Only the straight-line code that made it assigns its fields. A join may carry it by copying them, after
  which neither the original nor the copy may change.
- *As variables*, by the hint `FIELDS`. Joins carry the fields as they do the attributes of outside objects, so any code
  may assign them. The instance itself passes a join only if it is the same on every path.
- *As a Python object*, by the hint `OBJECT` for the chain of calls that makes it; see `creation.py`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from types import CellType, FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.natives import NativeValue, lowers
from sdfgjit.frontend.core.registry import Entry, Objects
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint, Site, Treatment, falling_back_to
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.instances import lookup
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import INT64, compare, constant, operation

# The variable that counts the instances which need a number.
_COUNT = "instances:made"
# What a variable of an instance holds on the paths where the instance, or that field, does not exist.
_UNSET = v.Unmergeable("may not have been set")
# In place of the home of an instance's variables, once Python has it.
_GONE = "gone"


class Instance(NativeValue):
    """An instance of `kind`, which the call at `site` has made."""

    is_mutable = True
    retrace_hint: RetraceHint

    def __init__(self, inputs: Inputs, kind: type, site: Site, retrace_hint: RetraceHint) -> None:
        """Make one that has no fields yet."""
        b = inputs.b
        self.kind, self._inputs, self._site = kind, inputs, site
        self.retrace_hint, self.created_at, self._region = retrace_hint, b.timestamp(), b.region
        self._fields: dict[str, Value] = {}
        # Whether another traced value may stand for the same object. Their numbers then tell, if they have any.
        self._has_copies = self._is_copy = False
        self._number = _next_number(b) if b.has_hint(Treatment.NUMBERED_INSTANCES, kind) else None
        # The start of the names of its variables, if it has any.
        self._home = self._claim_variables() if b.has_hint(Treatment.FIELDS, site) else None

    @property
    def python_class(self) -> type:
        return self.kind

    @property
    def description(self) -> str:
        return f"an instance of {self.kind.__name__}"

    def make_real(self) -> NoReturn:
        """Trace again, with a Python object in its place."""
        raise Retrace(self.retrace_hint)

    # Fields

    def field(self, name: str) -> Value:
        """The value of a field, or `MISSING`."""
        if self._home is None:
            found = self._fields.get(name, MISSING)
        elif (found := self._variables().get(f"{self._home}{name}", _UNSET)) is _UNSET:
            return self.make_real() if name in self._names() else MISSING
        with falling_back_to(self.retrace_hint):
            return usable(found, f"the attribute `{name}`")

    def store(self, name: str, value: Value) -> None:
        """Do what `object.__setattr__` does."""
        b = self._inputs.b
        if not self._is_field(name):
            self.make_real()
        lookup.guard_unchanged(self._inputs, self.kind, name)
        value = materialized(b, value, name)
        if self._home is None and self._fields.get(name, MISSING) is value:  # As after `self.u += du`.
            return
        for part in v.within(value):
            if isinstance(part, v.TracedContainer) and not (part.retrace_hint or part.source):
                b.will_change(part)
                part.retrace_hint = self.retrace_hint
        if self._home is not None:
            names: Any = self._variables()[f"{self._home}:names"]
            if _is_exact(names) and name not in names:
                _assign(b, f"{self._home}:names", (*names, name))
            _assign(b, f"{self._home}{name}", value)
        elif self._is_copy:
            self.make_real()
        elif self._has_copies or self._region != b.region:
            raise Retrace((Treatment.FIELDS, self._site))
        else:
            b.will_change(self)
            self._fields = self._fields | {name: value}
        b.changes.record(self.created_at)

    def contents(self) -> list[Value]:
        """The values that it is known to hold."""
        if self._home is None:
            return list(self._fields.values())
        variables = self._inputs.b.objects.attributes
        if variables.get(f"{self._home}:owner") is not self:
            return []
        return [value for name, value in variables.items() if name.startswith(self._home) and value is not self]

    def _is_field(self, name: str) -> bool:
        return lookup.is_field_name(self.kind, name)

    def _names(self) -> tuple[str, ...]:
        """The names of the fields, in the order of their first assignment."""
        names: Any = tuple(self._fields) if self._home is None else self._variables()[f"{self._home}:names"]
        return tuple(names) if _is_exact(names) else self.make_real()

    def _variables(self) -> dict[str, Value]:
        """The present values of the variables, among which its own must still be."""
        variables = self._inputs.b.objects.attributes
        return variables if variables.get(f"{self._home}:owner") is self else self.make_real()

    def _claim_variables(self) -> str:
        """Take the first set of variables that no instance in scope has, so each pass over a loop gets the same."""
        b, variables = self._inputs.b, self._inputs.b.objects.attributes
        homes = (f"{self.kind.__name__}:{k}:" for k in count())
        home = next(each for each in homes if not isinstance(variables.get(f"{each}:owner"), Instance))
        for stale in [name for name in variables if name.startswith(home)]:
            del variables[stale]
        _assign(b, f"{home}:owner", self)
        _assign(b, f"{home}:names", ())
        return home

    # Attributes

    def has_attribute(self, name: str) -> bool:
        return True  # A callback would need the real object in any case.

    def has_plain_attribute(self, name: str) -> bool:
        """The value of `hasattr`, where that runs no code."""
        found = lookup.inherited(self.kind, name)
        if type(found) not in (FunctionType, MemberDescriptorType) and hasattr(type(found), "__get__"):
            self.make_real()
        lookup.guard_unchanged(self._inputs, self.kind, name)
        return self.field(name) is not MISSING or not (found is MISSING or type(found) is MemberDescriptorType)

    def attribute(self, b: Builder, name: str) -> Value:
        found = MISSING if type(lookup.inherited(self.kind, name)) is property else self.field(name)
        if found is MISSING:
            found = lookup.bound_member(self._inputs, self, self.kind, name)
        return self.make_real() if found is MISSING else found

    def is_costly_to_copy(self, b: Builder) -> bool:
        return True  # Even a function that keeps nothing, such as `id`, could tell a copy from the object.

    def items(self, b: Builder) -> v.Items:
        self.make_real()

    def as_array(self, b: Builder, dtype: DType | None) -> v.ArrayValue:
        self.make_real()

    # Joins

    @property
    def carried(self) -> tuple[Value, ...] | None:
        return (self._number, *self._fields.values()) if self._home is None and self._is_finite(()) else None

    @property
    def form(self) -> Hashable:
        return self.kind, tuple(self._fields)

    def note_carried(self) -> None:
        self._inputs.b.will_change(self)
        self._has_copies = True

    def with_carried(self, carried: Sequence[Value]) -> Self:
        made = copy(self)
        made._number, made._fields = carried[0], dict(zip(self._fields, carried[1:], strict=True))
        made._has_copies = made._is_copy = True
        made.created_at = self._inputs.b.timestamp()
        return made

    def _is_finite(self, around: tuple[type, ...]) -> bool:
        """Whether it holds no instance of a class that is around it. A loop could make such a chain ever longer."""
        inner = (part for part in v.within(tuple(self._fields.values())) if isinstance(part, Instance))
        return self.kind not in around and all(each._is_finite((*around, self.kind)) for each in inner)

    # Identity

    def is_same(self, other: Value) -> Value:
        """The value of `self is other`. Python has no instance that is taken apart."""
        for each in self, other:
            if isinstance(each, Instance) and each._home == _GONE:
                each.make_real()
        if not isinstance(other, Instance) or other is self:
            return other is self
        if self.kind is not other.kind or not (self._is_copy or other._is_copy):
            return False
        self._inputs.b.require_hint(Treatment.NUMBERED_INSTANCES, self.kind)
        return v.number(bool, compare("equal", v.expr_of(self._number), v.expr_of(other._number)))

    def handed_over(self) -> tuple[v.Construction, dict[str, Value]]:
        """Its construction and its fields, for Python to keep. Any later use of this value makes it real sooner."""
        if self._has_copies:
            self.make_real()
        made, fields = self.construction(), {name: self.field(name) for name in self._names()}
        self._inputs.b.will_change(self)
        self._home = _GONE
        return made, fields

    def construction(self) -> v.Construction:
        b, names = self._inputs.b, self._names()
        made = v.Construction(_builder(self.kind, names), tuple(map(self.field, names)))
        if not self._has_copies:
            return made
        b.require_hint(Treatment.NUMBERED_INSTANCES, self.kind)
        return v.Construction(dict.setdefault, (b.objects.boxed_instances, self._number, made))


class Cell(Instance):
    """The closure cell of a variable that nested functions assign. `site` is the function that has the variable."""

    def __init__(self, inputs: Inputs, site: Site) -> None:
        super().__init__(inputs, CellType, site, (Treatment.CELLS, site))
        self._home = self._claim_variables()

    def contents_value(self) -> Value:
        """The value of the variable."""
        found = self.field("cell_contents")
        return self.make_real() if found is MISSING else found

    def _is_field(self, name: str) -> bool:
        return True


def _assign(b: Builder, variable: str, value: Value) -> None:
    b.objects.initial_attributes.setdefault(variable, _UNSET)
    b.objects.attributes[variable] = value
    b.objects.variable_stores += 1


def _is_exact(names: Any) -> bool:
    """Whether the names of the fields are the same on every path."""
    return type(names) is tuple and all(type(name) is str for name in names)


def _next_number(b: Builder) -> Value:
    """A number that no other instance of this call has. It is never 0, which a join gives one that does not exist."""
    last = b.objects.attributes.get(_COUNT, b.objects.initial_attributes.setdefault(_COUNT, np.int64(0)))
    number = v.Number(np.int64, b.load(operation("add", INT64, v.expr_of(last), constant(1, INT64)), "instances"))
    b.objects.attributes[_COUNT] = number
    b.objects.variable_stores += 1
    return number


@lru_cache(maxsize=256)
def _builder(kind: Any, names: tuple[str, ...]) -> Callable[..., Any]:
    """A function of the values of these fields that makes an instance, and runs none of the user's code."""
    made, values = trees.load("made"), [f"value{k}" for k in range(len(names))]
    body: list[ast.stmt] = [trees.store("made", trees.call(trees.load("new")))]
    for name, value in zip(names, map(trees.load, values), strict=True):
        if lookup.is_generated(lookup.inherited(kind, "__setattr__")):
            body.append(ast.Expr(trees.call(trees.load("store"), made, ast.Constant(name), value)))
        else:
            body.append(ast.Assign([ast.Attribute(made, name, ast.Store())], value))
    definition = trees.function_definition("build", values, [*body, ast.Return(made)], ast.parse("pass").body[0])
    new = kind if kind in (SimpleNamespace, CellType) else partial(object.__new__, kind)
    return FunctionType(trees.compiled(definition, __file__, ()), {"new": new, "store": object.__setattr__})


def held_by(value: Value) -> Iterator[Value]:
    """All that an instance holds, directly or by way of other instances and of containers."""
    pending, seen = [value], set()
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            if isinstance(each, Instance):
                pending += each.contents()
            elif isinstance(each, (v.Choice, v.Method, tuple, list, dict)):
                pending += each.parts if isinstance(each, v.Traced) else v.members(each)
            else:
                yield each


@lowers(Instance, object.__setattr__)
def _store(b: Builder, instance: Value, name: Value, value: Value) -> Any:
    return instance.store(name, value) if isinstance(instance, Instance) and type(name) is str else NotImplemented


@lowers(Instance, setattr)
def _assign_attribute(b: Builder, instance: Value, name: Value, value: Value) -> Any:
    if isinstance(instance, Instance) and lookup.is_generated(lookup.inherited(instance.kind, "__setattr__")):
        instance.make_real()  # It is frozen, and Python raises.
    return _store(b, instance, name, value)


@lowers(Instance, len)
def _length(b: Builder, instance: Instance) -> NoReturn:
    instance.make_real()


@lowers(Instance, bool)
def _truth(b: Builder, instance: Instance) -> Value:
    """The truth of an instance, where no special method can be traced for it."""
    hooks = "__bool__", "__len__"
    if any(lookup.inherited(instance.kind, name) is not MISSING for name in hooks):
        instance.make_real()
    for name in hooks:
        lookup.guard_unchanged(instance._inputs, instance.kind, name)
    return True


@dataclass(frozen=True, eq=False)
class Super(NativeValue):
    """The value of `super(after, owner)`, for an owner whose class is known."""

    inputs: Inputs
    after: type
    owner: v.Traced

    python_class = super

    @property
    def parts(self) -> Sequence[Value]:
        return (self.owner,)

    def construction(self) -> v.Construction:
        return v.Construction(super, (self.after, self.owner))

    def has_attribute(self, name: str) -> bool:
        return True

    def attribute(self, b: Builder, name: str) -> Value:
        assert self.owner.python_class
        order = self.owner.python_class.__mro__
        for base in order[order.index(self.after) + 1 :]:
            if base is object and name == "__init__":
                return v.Method(self, Entry(name, _initialize_object, objects=Objects.ANY))
            if name in vars(base):
                if (found := lookup.bound_member(self.inputs, self.owner, base, name)) is not MISSING:
                    return found
                break
            lookup.guard_unchanged(self.inputs, base, name)
        raise v.unsupported(f"the attribute `{name}` of a base class")


def _initialize_object(b: Builder, owner: Super) -> None:
    """Lower `object.__init__`, which does nothing."""
