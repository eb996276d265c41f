"""The records through which a loaded program calls its parts, and the rules by which a part moves up a tier.

A record leads to `sdfgjit_enter` at first, which calls the table. Unoptimized code comes back when its credit is spent.
"""

import ctypes
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from sdfgjit import progress
from sdfgjit.cpu import abi, loader, runtime
from sdfgjit.cpu.image import Image
from sdfgjit.cpu.runtime import native
from sdfgjit.cpu.runtime.blas import routine_address
from sdfgjit.cpu.runtime.capi import python_address
from sdfgjit.cpu.runtime.libm import address_of
from sdfgjit.cpu.tiers.codes import Object
from sdfgjit.cpu.tiers.schedule import ROOT, Schedule
from sdfgjit.cpu.tiers.workers import Job
from sdfgjit.errors import CompilerBug

# The nanoseconds that a part may lose unoptimized. That is about a tenth of what optimizing a kernel takes.
_CREDIT = 3_000_000
_ENDLESS_CREDIT = 1 << 62
# When a kernel has spent its credit, those that have spent this much are likely to follow.
_FOLLOWING_LOSS = _CREDIT // 8
# The share of the time that a kernel and that glue have to lose for optimizing them to pay.
_KERNEL_SHARE, _GLUE_SHARE = 0.005, 0.02
# The credits after which glue is optimized whatever its share. Each leaves two frames on the stack until the call ends.
_MOST_CREDITS = 32
# The first calls are reviewed, so that a program which is called again soon has its full speed.
_REVIEWED_CALLS = 3
# A loss in nanoseconds that does not count in the first call, which is often the only one.
_NEGLIGIBLE_LOSS = 20_000
# For how long a reviewed call waits for what earlier ones have found worth optimizing.
_PATIENCE_SECONDS = 0.15


class _Record(ctypes.Structure):
    """The type %Record of runtime/parts.ll."""

    _fields_ = (
        ("code", ctypes.c_void_p),
        ("credit", ctypes.c_int64),
        ("optimized", ctypes.c_void_p),
        ("callable", ctypes.c_void_p),
        ("argument", ctypes.py_object),
    )


class Table:
    """The parts of an image in this process. Any thread may call it, also while another does."""

    def __init__(self, image: Image) -> None:
        self._schedule = schedule = Schedule(image.parts, image.machine)
        self._records = (_Record * len(image.parts))()
        enter = native.address(abi.ENTER)
        for index in range(len(image.parts)):
            # The table outlives any call of its program, so the record needs no reference to it.
            self._records[index] = _Record(enter, _CREDIT, None, id(self), index)
        self._imports = {**runtime.symbols(), abi.ENTER: enter, abi.TABLE: ctypes.addressof(self._records)}
        self._imports |= {name: id(value) for name, value in image.objects.items()}
        self._imports |= {name: function.address for name, function in image.native_functions.items()}
        routines = {name for part in image.parts for name in part.routines}
        self._imports |= {abi.ROUTINE_PREFIX + name: routine_address(name) for name in routines}
        self._libraries: list[loader.Library] = []
        # For each part that runs unoptimized, the `_clock` at which it got its present credit.
        self._credited: dict[int, float] = {}
        self._spent_credits: Counter[int] = Counter()
        self._promotions: dict[int, Job[None]] = {}
        self._waited = 0.0
        self.calls_to_review = _REVIEWED_CALLS
        ready = {ROOT: schedule.object(ROOT)} | self._ready_kernels(may_read_disk=True)
        self._link(ready, self._imports_of(ready))

    @property
    def entry_address(self) -> int:
        return int(self._records[ROOT].code)

    def is_optimized(self, index: int) -> bool:
        return bool(self._records[index].optimized)

    def __call__(self, index: int) -> None:
        """Give a part code to run, or more credit. Compiled code calls this, and fails with any exception."""
        if self.is_optimized(index):
            return
        with self._waiting():
            if index not in self._credited:
                self._schedule.reach(index)
                self._provide(index, must_be_optimized=False)
            elif self._records[index].credit < 0:
                (self._move_glue_up if self._schedule.parts[index].source else self._move_kernel_up)(index)

    @contextmanager
    def reviewing(self) -> Iterator[None]:
        """A block that makes one of the first calls. What has slowed it noticeably is optimized for the next."""
        self.calls_to_review = max(self.calls_to_review - 1, 0)
        if pending := [job for job in list(self._promotions.values()) if not job.is_done]:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            with self._waiting():
                for job in pending:
                    job.wait(deadline - time.monotonic())
        start, before = self._clock(), {index: self._loss(index) for index in list(self._credited)}
        yield
        nanoseconds = 1e9 * (self._clock() - start)
        least = _NEGLIGIBLE_LOSS if self.calls_to_review == _REVIEWED_CALLS - 1 else 0
        for index in list(self._credited):
            share = _GLUE_SHARE if self._schedule.parts[index].source else _KERNEL_SHARE
            if self._loss(index) - before.get(index, 0) > max(share * nanoseconds, least):
                self._promote(index)

    def _move_kernel_up(self, index: int) -> None:
        """Wait for the optimized code, since unoptimized loops are tens of times slower."""
        self._schedule.start(index, must_be_optimized=True, is_urgent=True)
        for other, part in enumerate(self._schedule.parts):
            if other == index or part.source or self.is_optimized(other):
                continue
            loss, is_started = self._loss(other), self._schedule.codes[other].is_started
            # A map on threads that has yet to run probably goes over arrays of the same size.
            if loss > _FOLLOWING_LOSS or (is_started and not loss and part.uses_threads):
                self._promote(other)
        try:
            self._provide(index, must_be_optimized=True)
        except (CompilerBug, MemoryError):  # The code that it has is right too.
            self._records[index].credit = _ENDLESS_CREDIT

    def _move_glue_up(self, index: int) -> None:
        """Have the code optimized while it runs on, if its share of the time is worth that."""
        self._spent_credits[index] += 1
        is_slowing = _GLUE_SHARE * 1e9 * (self._clock() - self._credited[index]) < _CREDIT
        if is_slowing or self._spent_credits[index] >= _MOST_CREDITS:
            self._promote(index)
        has_failed = index in self._promotions and self._promotions[index].has_failed
        self._credited[index] = self._clock()
        self._records[index].credit = _ENDLESS_CREDIT if has_failed else _CREDIT

    def _promote(self, index: int) -> None:
        """Start to optimize a part. A worker puts the code in place, and nothing happens if that fails."""
        if index not in self._promotions and not self.is_optimized(index):
            self._schedule.start(index, must_be_optimized=True)
            self._promotions[index] = Job(partial(self._provide, index, must_be_optimized=True))
        if job := self._promotions.get(index):
            job.start()

    def _provide(self, index: int, must_be_optimized: bool) -> None:
        """Compile a part if need be, and link it. A worker links, since a signal must not interrupt llvmlite."""
        needed = self._schedule.object(index, must_be_optimized)
        objects = self._ready_kernels(may_read_disk=False) | {index: needed}
        Job(partial(self._link, objects, self._imports_of(objects))).result()

    def _ready_kernels(self, may_read_disk: bool) -> dict[int, Object]:
        """Return the code that is at hand for kernels which have none yet. One link is much quicker than many.

        Only kernels can share a link, since all glue has the same symbols.
        """
        schedule, ready = self._schedule, {}
        for index, (part, code) in enumerate(zip(schedule.parts, schedule.codes, strict=True)):
            if part.source or not (may_read_disk or code.is_compiled):
                continue
            is_linked = index in self._credited or self.is_optimized(index)
            if not is_linked and (found := code.at_hand(schedule.starts_optimized(index))):
                ready[index] = found
        return ready

    def _imports_of(self, objects: Mapping[int, Object]) -> dict[str, int]:
        imports = dict(self._imports)
        for index, each in objects.items():
            math_functions, python_functions = each.imports
            imports |= {name: address for name in math_functions if (address := address_of(name))}
            imports |= {name: python_address(name) for name in python_functions}
            imports[each.symbol.removesuffix(abi.COUNTED) + abi.RECORD] = ctypes.addressof(self._records[index])
        return imports

    def _link(self, objects: Mapping[int, Object], imports: Mapping[str, int]) -> None:
        """Load the code of some parts, and enter it in their records."""
        contents, symbols = [each.content for each in objects.values()], [each.symbol for each in objects.values()]
        self._libraries.append(library := loader.load(contents, imports, symbols))
        for index, each in objects.items():
            record = self._records[index]
            if each.is_optimized:
                # Without credit, unoptimized code that is still running or being called goes on to this.
                record.code = record.optimized = library[each.symbol]
                record.credit = -1
            elif not record.optimized:
                record.code = library[each.symbol]
                self._credited.setdefault(index, self._clock())

    def _loss(self, index: int) -> int:
        """Return the nanoseconds that a part has lost since it got its credit, or 0 if it is optimized."""
        return 0 if self.is_optimized(index) else int(_CREDIT - self._records[index].credit)

    def _clock(self) -> float:
        """Return a time in seconds that stands still while a call waits for a compilation."""
        return time.perf_counter() - self._waited

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            with progress.shown(self._schedule.environment.name):
                yield
        finally:
            seconds = time.perf_counter() - start
            self._waited += seconds
            self._schedule.environment.note_wait(seconds)
