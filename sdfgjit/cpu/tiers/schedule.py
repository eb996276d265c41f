"""Which parts of a program are compiled ahead of their first call, and at which tier."""

from collections.abc import Sequence

from sdfgjit import progress
from sdfgjit.cpu.image import Arm, Part
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.tiers import environment
from sdfgjit.cpu.tiers.codes import Code, Object
from sdfgjit.cpu.tiers.workers import Job
from sdfgjit.errors import CompilerBug

ROOT = 0
# The kernels of a program that has no more are optimized at once, so that its second call has its full speed.
_FEW_KERNELS = 4


class Schedule:
    """Starts the compilation of one program's parts. They are known by their positions."""

    def __init__(self, parts: Sequence[Part], machine: Machine) -> None:
        self.parts, self.environment = parts, environment.current()
        self.codes = [Code.of(part, machine, self.environment) for part in parts]
        self._is_small = sum(part.source is None and not part.variant for part in parts) <= _FEW_KERNELS
        self._reached: set[Arm] = set()

    def starts_optimized(self, index: int) -> bool:
        """Whether a part skips the lower tier, even if it could run there."""
        part = self.parts[index]
        return part.is_hot or (self._is_small and not part.source) or self.codes[index].is_being_optimized

    def prepare(self) -> None:
        """Compile the root, and meanwhile start on the parts that every call will reach."""
        self.environment.kept.extend(self.codes)
        self.reach(ROOT)
        self.object(ROOT)

    def reach(self, index: int) -> None:
        """Note that a part is about to run for the first time, and start on those that are then sure to run."""
        self.start(index, is_urgent=True)
        ways = ({arm[:length] for length in range(len(arm) + 1)} for arm in self.parts[index].arms)
        if arms := set.intersection(*ways) - self._reached:
            self._reached |= arms
            for other, part in enumerate(self.parts):
                if not part.is_chosen and not arms.isdisjoint(part.arms):
                    self.start(other)

    def start(self, index: int, must_be_optimized: bool = False, is_urgent: bool = False) -> Job[None] | None:
        """Start compiling a part, unless its code is at hand."""
        must_be_optimized = must_be_optimized or self.starts_optimized(index)
        if self.codes[index].at_hand(must_be_optimized):
            return None
        job = self.codes[index].job(must_be_optimized, self.environment)
        job.start(is_urgent)
        return job

    def object(self, index: int, must_be_optimized: bool = False) -> Object:
        """Return a part's code, for which the thread may have to wait."""
        if job := self.start(index, must_be_optimized, is_urgent=True):
            kernels = [code for part, code in zip(self.parts, self.codes, strict=True) if not part.source]
            progress.count_kernels(sum(code.is_compiled for code in kernels), len(kernels))
            try:
                job.result()
            except RuntimeError as error:
                raise CompilerBug(f"LLVM has rejected the code: {error}") from error
        found = self.codes[index].at_hand(must_be_optimized)
        assert found
        return found
