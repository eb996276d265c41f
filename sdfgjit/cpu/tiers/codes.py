"""The object code of a part. Equal parts share it: in memory for as long as a program has one, and on disk."""

from __future__ import annotations

import hashlib
import pickle
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from sdfgjit.cpu import abi, loader
from sdfgjit.cpu.image import Imports, Part, Source
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.tiers.environment import Disk, Environment
from sdfgjit.cpu.tiers.workers import Job


class Object(NamedTuple):
    """Object code, with the symbol of its entry point."""

    content: bytes
    symbol: str
    imports: Imports
    is_optimized: bool


class Code:
    """The two tiers of one part's code, each of which is made when it is asked for."""

    def __init__(self, part: Part, machine: Machine, disk: Disk | None, versions: str) -> None:
        self._part, self._machine, self._disk, self._source = part, machine, disk, part.source
        self._key = hashlib.sha256(f"{versions}{machine}{part.digest}".encode()).hexdigest() if disk else ""
        # By whether they are optimized.
        self._objects: dict[bool, Object] = {}
        self._jobs: dict[bool, Job[None]] = {}

    @staticmethod
    def of(part: Part, machine: Machine, environment: Environment) -> Code:
        """Return the code for a part, which it shares with all equal ones that use the same disk."""
        key = part.digest, machine, environment.disk
        return _codes.get(key) or _codes.setdefault(key, Code(part, machine, environment.disk, environment.versions))

    def at_hand(self, must_be_optimized: bool) -> Object | None:
        """Return the best code that is in memory or on disk, if that is good enough."""
        return self._stored(True) or (None if must_be_optimized else self._stored(False))

    def job(self, must_be_optimized: bool, environment: Environment) -> Job[None]:
        """Return the job after which the code is `at_hand`. It may not have been started."""
        if self._source is None:
            environment.exclusively(self._lower)
        assert self._source
        is_optimized = must_be_optimized or not self._source.unoptimized
        if (job := self._jobs.get(is_optimized)) is None or job.has_failed:
            job = Job(partial(self._compile, self._source, is_optimized), is_kept=self._disk is not None)
            self._jobs[is_optimized] = job
        return job

    @property
    def is_being_optimized(self) -> bool:
        return True in self._jobs and not self._jobs[True].has_failed

    @property
    def is_compiled(self) -> bool:
        return bool(self._objects)

    @property
    def is_started(self) -> bool:
        return bool(self._objects or self._jobs)

    def _lower(self) -> None:
        self._source = self._source or lowered(self._part, self._machine)

    def _compile(self, source: Source, is_optimized: bool) -> None:
        text, machine = source.text(is_optimized), self._machine
        if is_optimized:
            with loader.optimize(text, machine, source.is_direct) as module:
                made = Object(loader.emit_object(module, machine), source.symbol, source.imports, True)
        else:
            made = Object(loader.emit_unoptimized(text, machine), source.symbol + abi.COUNTED, source.imports, False)
        if self._disk:
            # With its source, an unoptimized kernel can move up later without the code generator.
            kept = None if is_optimized or self._part.source else source
            self._disk.write(self._entry(is_optimized), pickle.dumps((made, kept)))
        self._objects[is_optimized] = made

    def _stored(self, is_optimized: bool) -> Object | None:
        if is_optimized not in self._objects and is_optimized not in self._jobs and self._disk:
            if content := self._disk.read(self._entry(is_optimized)):
                made, source = pickle.loads(content)
                self._source = self._source or source
                self._objects[is_optimized] = made
        return self._objects.get(is_optimized)

    def _entry(self, is_optimized: bool) -> str:
        return f"{'optimized' if is_optimized else 'unoptimized'}-{self._key}"


_codes: WeakValueDictionary[tuple[str, Machine, Disk | None], Code] = WeakValueDictionary()


def lowered(part: Part, machine: Machine) -> Source:
    """Return a part's source, which for a kernel is generated now."""
    if part.source:
        return part.source
    from sdfgjit.cpu.outlining.kernels import lower_kernel

    return lower_kernel(part.recipe, part.variant, f"kernel.{part.digest}", machine)
