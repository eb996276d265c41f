"""Traces a helper that is called from many places once for each set of types, as a function of the SDFG.

The function sees nothing of the place that calls it: a value is either fixed at the program's entry, or a parameter. So
the storage that a join would give the arguments says all that the body may rely on, and is the function's signature.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import RESULT, Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.joins import Join, Variables
from sdfgjit.frontend.core.retracing import Retrace, Treatment
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.interpreter.lifting import Subroutine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import holds
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.library import ExternCall

_MOST_VERSIONS = 8
# The mark that only what is fixed at entry precedes.
_AT_ENTRY = 0


class _Version(NamedTuple):
    """The function for one set of types, with a summary of what a call does to its caller."""

    name: str
    head: Join
    tail: Join
    setting: object
    # The number of nodes that inlining it would take.
    weight: int
    # Whether an array of its result may be older than the call.
    returns_views: bool
    outside_reads: tuple[object, ...]


class Outliner:
    """The outlined helpers of one attempt. It adds their bodies to `subroutines`."""

    def __init__(self, b: Builder, subroutines: dict[str, Subroutine]) -> None:
        self._b, self._subroutines = b, subroutines
        self._versions: dict[Hashable, tuple[_Version, ...]] = {}

    def accepts(self, frame: Frame) -> bool:
        """Whether the call, whose frame has its parameters, can go to a function of the SDFG."""
        b = self._b
        if frame.parent or b.recursions or b.has_hint(Treatment.INLINED, frame.key):
            return False
        if not all(map(self._can_pass, v.within(tuple(self._given(frame).values())))):
            return False
        return len(self._versions.get(frame.function.path, ())) < _MOST_VERSIONS or self._find(frame) is not None

    def call(self, frame: Frame, run: Callable[[Frame], Value]) -> Value:
        """The result of a call that it `accepts`. `run` traces the body of a frame."""
        b, given = self._b, self._given(frame)
        if version := self._find(frame):
            b.objects.outside_reads += version.outside_reads
            b.outlined += version.weight
        else:
            version = self._define(frame, run)
            self._versions[frame.function.path] = (*self._versions.get(frame.function.path, ()), version)
        tail = version.tail
        tail.rename()
        arrays = [name for name, data in tail.containers if not isinstance(data, Scalar)]
        shared = frozenset(arrays if version.returns_views or len(arrays) > 1 else ())
        b.emit(nodes.NestedSDFG(version.head.contents(given), tail.containers, shared, version.name))
        b.deferred.invalidate()
        result = tail.load()[RESULT]
        if version.returns_views:
            passed = [part.container for part in v.within(tuple(given.values())) if isinstance(part, ArrayValue)]
            for reference in tail.loaded_references.values():
                b.aliases.link(reference, {name for each in passed for name in b.aliases.sharing(each)})
        return result

    def _given(self, frame: Frame) -> Variables:
        return {**frame.variables, **self._b.objects.attributes}

    def _head(self, frame: Frame) -> Join:
        given = self._given(frame)
        return Join(self._b, list(given), [given], _AT_ENTRY)

    @property
    def _setting(self) -> object:
        """What else the tracing of a body depends on."""
        return self._b.objects.errstate, self._b.open_loops > 0

    def _find(self, frame: Frame) -> _Version | None:
        """The function that has been traced for arguments of these types, if there is one."""
        versions = self._versions.get(frame.function.path, ())
        forms = self._head(frame).forms if versions else None
        return next((each for each in versions if each.setting == self._setting and each.head.forms == forms), None)

    def _define(self, frame: Frame, run: Callable[[Frame], Value]) -> _Version:
        """A new function. If its body turns out to need Python, it is traced again in place."""
        b, head, inlined = self._b, self._head(frame), (Treatment.INLINED, frame.key)
        objects, line, weight = b.objects, b.line, b.weight
        attributes, reads, finalizable = objects.attributes, len(objects.outside_reads), len(objects.finalizable)
        end: Variables | None = None
        try:
            with b.apart() as draft, suppress(Unreachable):
                loaded = head.load()
                objects.attributes = {name: loaded[name] for name in attributes}
                end = {RESULT: run(replace(frame, variables={name: loaded[name] for name in frame.variables}))}
        except UnsupportedError:
            raise Retrace(inlined) from None
        objects.attributes, b.line = attributes, line
        if end is None or _needs_python(draft) or len(objects.finalizable) != finalizable:
            raise Retrace(inlined)
        parts = list(v.within(end[RESULT]))
        arrays = [part for part in parts if isinstance(part, ArrayValue)]
        if not all(map(self._can_pass, parts)):
            raise Retrace(inlined)
        tail = Join(b, [RESULT], [end], _AT_ENTRY)
        draft.add(nodes.Return(0, tail.contents(end), line=line))
        name = b.names.fresh(frame.name.strip("<>"))
        self._subroutines[name] = Subroutine(head.containers, head.loaded_references, draft)
        older = b.aliases.given.union(head.loaded_references.values())
        returns_views = any(not older.isdisjoint(b.aliases.sharing(array.container)) for array in arrays)
        outside_reads = tuple(objects.outside_reads[reads:])
        return _Version(name, head, tail, self._setting, b.weight - weight, returns_views, outside_reads)

    def _can_pass(self, part: Value) -> bool:
        """Whether a part of a value goes into or out of a function with nothing lost that is known of it."""
        if isinstance(part, ArrayValue):
            is_fixed = all(self._b.facts.is_parametric(self._b.facts.canonical(n).symbols) for n in part.shape)
            return is_fixed and part.identity is None and nodes.PYTHON not in self._b.aliases.sharing(part.container)
        if isinstance(part, v.TracedContainer):
            return v.is_from_outside(part)
        return type(part) is v.Number or isinstance(part, v.Foreign) or not isinstance(part, v.Traced)


def _needs_python(body: Draft) -> bool:
    """Whether the body calls foreign code or leaves compiled code, or will once its hints are in force."""
    return holds(body.finished(), nodes.Callback, nodes.Return, ExternCall) or any(body.retrace_hints())
