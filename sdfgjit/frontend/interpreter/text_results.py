"""Has a string or bytes that Python gives be read natively, if the code goes on to loop over it or to index it.

That costs one more callback, for a copy of its codes. So a text that is only passed along stays a Python object.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.core import texts, types
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.retracing import Site
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.walking import walk

_LOOPS = ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_WALKING = "enumerate", "reversed", "zip"
# These make a new text, which takes as long as copying its codes does. Any other may be a long one that was there.
_MAKING = ast.BinOp, ast.Call, ast.JoinedStr


@dataclass(frozen=True)
class _Codes(types.ArrayKind):
    """The kind of a vector that we have made ourselves, and whose length is not to be guessed."""

    def outputs(self, value: Any, fresh: Collection[int]) -> types.Outputs:
        return [value, len(value)]

    def receive(self, receiver: types.Receiver) -> Value:
        with receiver.perhaps():
            return receiver.array(self)


def as_text(python: PythonRunner, node: ast.expr, value: Value) -> Value:
    """The node's value; or if that is a Python object which is better read as a text, that text."""
    frame = python.frame
    if type(value) is not v.Opaque or value.kind not in (str, bytes) or not python.emitter.may_call_back(frame):
        return value
    iterated, indexed = _sites(frame.definition, frame.file)
    is_cheap = isinstance(node, _MAKING) or value.kind is bytes or not frame.is_repeated
    if frame.site(node) not in iterated and not (is_cheap and frame.site(node) in indexed):
        return value
    get, dtype = (texts.wide_codes_of, texts.WIDE) if value.kind is str else (texts.codes_of, texts.NARROW)
    kind = types.only(_Codes(dtype, (0,), writeable=True, is_dense=True, is_fresh=True))
    return texts.Text(value.kind, value, python.certain(node, v.Construction(get, (value,)), kind))


@lru_cache(maxsize=256)
def _sites(definition: Definition, file: str) -> tuple[frozenset[Site], frozenset[Site]]:
    """The expressions that are looped over, and those that are assigned to a variable which a loop indexes."""
    parts = list(walk(definition))
    iterated = [each for part in parts if isinstance(part, (ast.For, ast.comprehension)) for each in _walked(part.iter)]
    repeated = (inner for part in parts if isinstance(part, _LOOPS) for inner in walk(part))
    names = {getattr(part.value, "id", "") for part in repeated if isinstance(part, ast.Subscript)}
    indexed = [
        each for part in parts if isinstance(part, ast.Assign) for each in _given(part.targets[0], part.value, names)
    ]
    return frozenset(Site.of(file, each) for each in iterated), frozenset(Site.of(file, each) for each in indexed)


def _walked(iterable: ast.expr) -> Iterator[ast.expr]:
    """The expressions whose items a loop over this one takes."""
    if isinstance(iterable, ast.Call) and getattr(iterable.func, "id", "") in _WALKING:
        for argument in iterable.args:
            yield from _walked(argument)
    else:
        yield iterable


def _given(target: ast.expr, value: ast.expr, names: Collection[str]) -> Iterator[ast.expr]:
    """The parts of an assigned value that go to one of these variables."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _given(*pair, names)
    elif isinstance(target, ast.Name) and target.id in names:
        yield value
