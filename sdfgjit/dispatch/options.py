"""The options of `jit`."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Literal, Self, TypedDict

from sdfgjit.frontend.boundary.stand_ins import permits_fastmath
from sdfgjit.frontend.tracer import Trace
from sdfgjit.targets import CPU, backend, with_options


@dataclass(frozen=True)
class NumbaOptions:
    """What `numba.njit` would be given."""

    keywords: Mapping[str, Any] = field(hash=False)
    signatures: Sequence[Any] = field(default=(), hash=False)


@dataclass(frozen=True)
class Options:
    target: str | None = None
    strict: bool = False
    fastmath: bool = False
    cache: bool = True
    threads: int | None = None
    transform: Callable[[Any], Any] | None = None
    # For a function that has Numba's meaning.
    numba: NumbaOptions | None = None
    # While a function is profiled: the clock of each program that has been compiled for it.
    clocks: list[Any] | None = None
    is_disabled: bool = field(default_factory=lambda: os.environ.get("SDFGJIT_DISABLE") == "1")

    def __post_init__(self) -> None:
        if self.target not in (None, CPU):
            backend(self.target)
        if self.threads is not None and (type(self.threads) is not int or not 1 <= self.threads < 2**16):
            raise ValueError(f"threads must be a positive integer or None, not {self.threads!r}")
        if self.transform is not None and not callable(self.transform):
            raise TypeError(f"transform must be a function from an SDFG to an SDFG, not {self.transform!r}")

    def suiting(self, traced: Trace) -> Self:
        """The options for one program, which does without `fastmath` if some of Numba's code in it does."""
        return self if traced.allows_fastmath else replace(self, fastmath=False)


class Keywords(TypedDict, total=False):
    """What the decorator takes: our options, then Numba's."""

    target: str | None
    target_options: Mapping[str, Any] | None
    strict: bool
    fastmath: bool | Set[str]
    cache: bool
    threads: int | None
    transform: Callable[[Any], Any] | None
    nopython: bool
    forceobj: bool
    parallel: bool | Mapping[str, bool]
    nogil: bool
    boundscheck: bool | None
    error_model: Literal["python", "numpy"]
    inline: Literal["never", "always"] | Callable[..., bool]
    forceinline: bool
    looplift: bool
    debug: bool
    locals: Mapping[str, Any]


_FASTMATH_FLAGS = frozenset({"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"})
_PASSED_TO_NUMBA = ("boundscheck", "error_model", "fastmath", "inline", "locals", "nogil", "parallel")


def read_options(keywords: Keywords, signatures: Sequence[Any] = ()) -> Options:
    for name in sorted(keywords.keys() - (known := Keywords.__annotations__.keys())):
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(name, known, 1))
        raise TypeError(f"jit has no option {name!r}{hint or '; its options are ' + ', '.join(known)}")
    _check_numba_options(keywords)
    target, target_options = keywords.get("target"), keywords.get("target_options")
    for_numba = {name: value for name, value in keywords.items() if name in _PASSED_TO_NUMBA and value is not None}
    return Options(
        target=with_options(target or CPU, target_options) if target_options else target,
        strict=keywords.get("strict", False),
        fastmath=_allows_fastmath(keywords.get("fastmath", False)),
        cache=keywords.get("cache", True),
        threads=keywords.get("threads", 1 if keywords.get("parallel") is False else None),
        transform=keywords.get("transform"),
        numba=NumbaOptions(for_numba, signatures) if keywords.get("nopython") else None,
    )


def _check_numba_options(keywords: Keywords) -> None:
    if keywords.get("locals") and not keywords.get("nopython"):
        raise ValueError("`locals` needs Numba's meaning; use `njit`, or convert where you assign")
    if keywords.get("nopython") and keywords.get("forceobj"):
        raise ValueError("only one of `nopython` and `forceobj` can be true")
    if (model := keywords.get("error_model", "python")) not in ("python", "numpy"):
        raise ValueError(f"error_model must be 'python' or 'numpy', not {model!r}")
    if (inline := keywords.get("inline", "never")) not in ("never", "always") and not callable(inline):
        raise ValueError(f"inline must be 'never', 'always' or a function, not {inline!r}")


def _allows_fastmath(fastmath: object) -> bool:
    if isinstance(fastmath, bool):
        return fastmath
    if not isinstance(fastmath, Set) or not fastmath <= _FASTMATH_FLAGS:
        raise ValueError(f"fastmath must be a bool or a set of {sorted(_FASTMATH_FLAGS)}, not {fastmath!r}")
    return permits_fastmath(fastmath)
