"""Checks the keywords of `jit`, ours and Numba's, and makes the dispatcher's options of them."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from sdfgjit.api.sdfg import SDFG
from sdfgjit.dispatch.options import NumbaOptions, Options, require_thread_count
from sdfgjit.errors import ExtensionError
from sdfgjit.frontend.boundary.stand_ins import permits_fastmath
from sdfgjit.ir import sdfg as ir
from sdfgjit.targets.interface import CPU
from sdfgjit.targets.registry import backend_for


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
_PASSED_TO_NUMBA = ("boundscheck", "cache", "error_model", "fastmath", "inline", "locals", "nogil", "parallel")


def read_options(keywords: Keywords, signatures: Sequence[Any] = ()) -> Options:
    """Return the options that the keywords stand for. Raises TypeError or ValueError if one is wrong."""
    _check_names(keywords)
    _check_numba_options(keywords)
    target, target_options = keywords.get("target"), keywords.get("target_options")
    is_automatic = target is None and not target_options
    threads = keywords.get("threads", 1 if keywords.get("parallel") is False else None)
    require_thread_count(threads)
    transform = keywords.get("transform")
    for_numba = {name: value for name, value in keywords.items() if name in _PASSED_TO_NUMBA and value is not None}
    return Options(
        backend=None if is_automatic else backend_for(CPU if target is None else target, target_options),
        strict=keywords.get("strict", False),
        fastmath=_allows_fastmath(keywords.get("fastmath", False)),
        cache=keywords.get("cache", True),
        threads=threads,
        transform=None if transform is None else _CheckedTransform(transform),
        numba=NumbaOptions(for_numba, signatures) if keywords.get("nopython") else None,
    )


@dataclass(frozen=True)
class _CheckedTransform:
    """The user's `transform`, which gets the public form of the SDFG, and must return one that is called alike."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"transform must be a function from an SDFG to an SDFG, not {self.function!r}")

    def __call__(self, sdfg: ir.SDFG) -> SDFG:
        subject = f"the transform {getattr(self.function, '__name__', self.function)}"
        try:
            result = self.function(SDFG.of(sdfg))
        except Exception as error:
            raise ExtensionError(f"{subject} has raised {type(error).__name__}: {error}") from error
        if not isinstance(result, SDFG):
            raise ExtensionError(f"{subject} must return an SDFG, not {result!r:.60}; SDFGs never change in place")
        if list(result.arguments) != list(sdfg.arguments) or result.parameters != sdfg.parameters:
            raise ExtensionError(f"{subject} must keep the arguments and symbols of `{sdfg.name}`")
        return result


def _check_names(keywords: Keywords) -> None:
    known = Keywords.__annotations__
    if unknown := keywords.keys() - known:
        from difflib import get_close_matches

        name = min(unknown)
        close = get_close_matches(name, known, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"its options are {', '.join(known)}"
        raise TypeError(f"jit has no option {name!r}; {hint}")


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
    """Return our `fastmath` for a bool, or for a set of Numba's flags."""
    if isinstance(fastmath, bool):
        return fastmath
    if not isinstance(fastmath, Set) or not fastmath <= _FASTMATH_FLAGS:
        raise ValueError(f"fastmath must be a bool or a set of {sorted(_FASTMATH_FLAGS)}, not {fastmath!r}")
    return permits_fastmath(fastmath)
