"""Translations on disk, which spare a later process Numba's import and its type inference.

The key has all that inference reads: the syntax tree, the options, the types, each frozen value that the function
names, and Numba's version and settings. The one other input is the type of each helper's result. So an entry lists the
calls that inference has asked about, and is used only if each still gives the same type.
"""

import ast
import builtins
import hashlib
import io
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.introspection.libraries import is_genuine, is_library, package_of
from sdfgjit.frontend.numba import generated, kinds
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.numba.kinds import Kind, NoKind
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.syntax.walking import walk
from sdfgjit.markers import Jitted, prange

# The packages whose functions are decided by their names and the versions in the key.
_NAMED_PACKAGES = {"builtins", "cmath", "math", "numba", "numpy", "_operator"}
_CONSTANTS = type(None), bool, int, float, complex, str


class Shelf(Protocol):
    """Where entries are kept. It adds the versions of sdfgjit, Python and NumPy to each key."""

    def read(self, key: str) -> bytes | None: ...

    def write(self, key: str, content: bytes) -> None: ...


@dataclass(frozen=True)
class Saved:
    """A translation, as far as it can be told without Numba. `from_python` boxes the result as Numba does."""

    function: FunctionType
    from_python: FunctionType
    result: Kind


class Call(NamedTuple):
    """A call of a helper that inference has asked about, and the translation that it was given."""

    callee: Jitted
    arguments: tuple[Kind, ...]
    keywords: Mapping[str, Kind]
    result: Kind
    function: FunctionType


# Gives the translation of a helper for the kinds of a call's arguments and keywords, if it has one.
Resolver = Callable[[Jitted, tuple[Kind, ...], Mapping[str, Kind]], Saved | None]


class Entry:
    """The place on disk of one translation. Making one raises `NoKind` if the key could not cover some input."""

    def __init__(
        self, shelf: Shelf, function: FunctionType, options: Mapping[str, Any], scope: Scope, signature: object
    ) -> None:
        if _is_numba_extended():
            raise NoKind
        self._shelf, self._function = shelf, function
        # The frozen values that are not written into the tree. They stay out of the file, which has their positions.
        self.objects: list[Any] = []
        self._positions: dict[int, int] = {}
        definition = definition_of(function)
        self._line, parts = definition.lineno, walk(definition)
        body = walk(*definition.body) if isinstance(definition.body, list) else walk(definition.body)
        values = [self._described(_static(part, scope)) for part in body if isinstance(part, (ast.Name, ast.Attribute))]
        places = [self._place(part) for part in parts if isinstance(part, (ast.stmt, ast.expr))]
        settings = {name: sorted(value) if isinstance(value, Set) else value for name, value in options.items()}
        inputs = ast.dump(definition), places, values, settings, signature, _numba_stamp()
        self._key = hashlib.sha256(repr(inputs).encode()).hexdigest()

    def save(self, definition: ast.FunctionDef, scope: Scope, calls: Sequence[Call], result: Kind, boxes: bool) -> None:
        """Keep a translation, unless it refers to something that another process could not find."""
        positions = self._positions | {id(call.function): -1 - number for number, call in enumerate(calls)}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                if isinstance(value, np.ndarray) and id(value) not in positions:
                    raise pickle.PicklingError("the key does not cover the elements of an array")
                return positions.get(id(value))

        file = io.BytesIO()
        try:
            Pickler(file).dump([call[:-1] for call in calls])
            Pickler(file).dump((definition, scope, self._line, result, boxes))
        except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
            return
        self._shelf.write(self._key, file.getvalue())

    def load(self, resolve: Resolver) -> Saved | None:
        """The translation, if it is there and its helpers still give the same types."""
        if (content := self._shelf.read(self._key)) is None:
            return None
        objects, helpers, file = self.objects, list[FunctionType](), io.BytesIO(content)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, position: int) -> object:
                return objects[position] if position >= 0 else helpers[-1 - position]

        for callee, arguments, keywords, result in Unpickler(file).load():
            if (helper := resolve(callee, arguments, keywords)) is None or helper.result != result:
                return None
            helpers.append(helper.function)
        definition, scope, line, result, boxes = Unpickler(file).load()
        for node in set(walk(definition)):
            if hasattr(node, "lineno"):
                for name in ("lineno", "end_lineno"):
                    setattr(node, name, max(getattr(node, name) + self._line - line, 1))
        return Saved(*generated.translated(self._function, definition, scope, boxes), result)

    def _place(self, node: ast.stmt | ast.expr) -> tuple[int | None, ...]:
        """Where a node is within the function, which the translation keeps."""
        return node.lineno - self._line, node.col_offset, (node.end_lineno or 0) - self._line, node.end_col_offset

    def _described(self, value: Any) -> object:
        """All that inference and translation can learn from a frozen value."""
        if value is MISSING or isinstance(value, ModuleType):  # Its attributes are described where they are named.
            return value is MISSING
        if type(value) in _CONSTANTS:
            return [pickle.dumps(value)]
        if id(value) not in self._positions:
            self._positions[id(value)] = len(self.objects)
            self.objects.append(value)
        return self._positions[id(value)], self._described_object(value)

    def _described_object(self, value: Any) -> object:
        if isinstance(value, tuple):
            return type(value).__qualname__, getattr(value, "_fields", ()), list(map(self._described, value))
        if isinstance(value, (np.ndarray, np.generic)):
            return kinds.of_value(value), isinstance(value, np.generic) and value.tobytes()
        if isinstance(value, Jitted):
            # Whether a helper may be inlined by Numba depends on more than the type of its result.
            if not value.numba_meaning or value.options.numba.keywords.get("inline", "never") != "never":
                raise NoKind
            return "helper"
        if isinstance(value, type) and issubclass(value, BaseException):
            return "exception", value.__qualname__
        if value is prange:
            return "prange"
        if isinstance(value, np.dtype) or type(value).__module__ == "numba.core.types.scalars":
            return type(value).__module__, repr(value)
        return _library_name(value)


def _static(node: ast.expr, scope: Scope) -> Any:
    """What a name or a module's attribute means, unless it is a local variable; or else `MISSING`."""
    if isinstance(node, ast.Name):
        return scope.get(node.id, getattr(builtins, node.id, MISSING))
    if isinstance(node, ast.Attribute) and isinstance(module := _static(node.value, scope), ModuleType):
        return getattr(module, node.attr, MISSING)
    return MISSING


def _library_name(value: Any) -> tuple[str, str]:
    """The module and the name under which a library has its own function or class."""
    module = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None)
    name = getattr(value, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str)) or module.partition(".")[0] not in _NAMED_PACKAGES:
        raise NoKind
    if getattr(sys.modules.get(module), name, None) is not value or not is_genuine(value):
        raise NoKind
    return module, name


def _numba_stamp() -> object:
    """Numba's version and its settings in the environment."""
    return _numba_version(), sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))


@cache
def _numba_version() -> bytes:
    """The text of the file that has Numba's version."""
    try:
        spec = find_spec("numba")
        return Path(str(spec and spec.origin)).with_name("_version.py").read_bytes()
    except (OSError, ValueError):
        raise NoKind from None


def _is_numba_extended() -> bool:
    """Whether somebody else has told Numba how to type a library's function, an operator or an attribute."""
    if not (registry := getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)):
        return False
    return any(map(_is_extension, (*registry.functions, *registry.attributes)))


def _is_extension(template: Any) -> bool:
    """Whether a typing template is not Numba's own, and could apply to a function that names only a library's."""
    typed = getattr(template, "key", None)
    if hasattr(template, "_definition_func") or (isinstance(typed, FunctionType) and not is_library(typed)):
        return False  # It is for an intrinsic or for a user's function, and naming one of those raises `NoKind`.
    author = getattr(template, "_overload_func", template)
    if template.__name__.endswith("_CallableTemplate"):  # `type_callable` has made it around its argument.
        author = next((cell.cell_contents for cell in template.generic.__closure__ or ()), template)
    return package_of(author) not in ("numba", "sdfgjit")
