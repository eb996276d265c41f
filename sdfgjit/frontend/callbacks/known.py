"""Fills in the registry's effects and type rules in bulk, for Python, NumPy and SciPy.

A function that is neither listed here nor given a behaviour with its lowering may do anything.
"""

import cmath
import heapq
import math
import operator
import pathlib
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from types import EllipsisType, ModuleType, NoneType
from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import FORMULA, WRITER, Action, Behaviour, Depth, Use, entry_of, register
from sdfgjit.frontend.introspection.libraries import has_native_loops, is_genuine, unpatched_scope

_DRAW = Behaviour(Action.OUTPUT, Use.READ)
_PRINT = Behaviour(Action.OUTPUT, certain=NoneType)
_STORE = Behaviour(Action.CONTAINER, Use.KEPT, Depth.NONE, NoneType)
# Classes whose operators read their operands and change nothing. Subclasses do not count.
_plain_classes: set[type] = {bool, int, float, complex, str, bytes, range, NoneType, EllipsisType, type(pathlib.Path())}
_plain_classes |= {kind for kind in np.sctypeDict.values() if kind not in (np.void, np.object_)}
_sparse_classes: set[type] = set()
_generators: set[type] = {random.Random}


def behaviour_of(function: Any) -> Behaviour | None:
    """The effects and type rule of a function, or of a method as its class holds it. None if they are unknown."""
    if isinstance(function, np.ufunc):
        return FORMULA if has_native_loops(function) else None
    _load_imported()
    return entry_of(function).behaviour


def is_plain_class(kind: type | None) -> bool:
    """Whether instances of exactly this class have no hooks, and hold nothing that has."""
    _load_imported()
    return kind in _plain_classes


def is_sparse_class(kind: type | None) -> bool:
    """Whether this is one of the plain classes of sparse matrices."""
    _load_imported()
    return kind in _sparse_classes


def is_random_generator(kind: type | None) -> bool:
    """Whether exactly this class is one of Python's or NumPy's random generators."""
    _load_imported()
    return kind in _generators


def is_method_of_generator(name: str) -> bool:
    """Whether a random generator of Python's or NumPy's has an attribute of this name."""
    _load_imported()
    return any(hasattr(kind, name) for kind in _generators)


def _add(behaviour: Behaviour, *functions: Any) -> None:
    """Give the functions this behaviour."""
    _mark(functions, behaviour=behaviour)


def _mark(functions: Iterable[Any], **fields: Any) -> None:
    """Set fields in the entries of the functions that the user has not patched."""
    for function in filter(is_genuine, functions):
        register(function, **fields)


def _members(owner: Any, names: str | Iterable[str]) -> list[Any]:
    """The functions of these names that this version of a module or class has."""
    scope = unpatched_scope(owner)
    found = (scope.get(name) for name in (names.split() if isinstance(names, str) else names))
    return [each for each in found if callable(each) and not isinstance(each, type)]


def _public(owner: Any) -> list[Any]:
    """The public functions of a module or a class."""
    return _members(owner, [name for name in getattr(owner, "__all__", vars(owner)) if not name.startswith("_")])


def _add_python() -> None:
    _mark([abs, bool, complex, divmod, float, int, len, max, min, pow, repr, round, str, type], is_foldable=True)
    _mark(_public(math), is_foldable=True)
    _add(FORMULA, *_public(math), *_public(cmath))
    _add(Behaviour(), abs, bin, chr, complex, divmod, hash, hex, oct, ord, pow, range, round, *_public(str))
    _add(Behaviour(likely=str), ascii, format, repr, str, str.format, str.join)
    _add(Behaviour(likely=int), int, operator.index)
    _add(Behaviour(certain=float), float, time.time, time.perf_counter, time.monotonic, time.process_time)
    _add(Behaviour(certain=bool), all, any)
    _add(Behaviour(depth=Depth.TOP, certain=bool), bool)
    _add(Behaviour(depth=Depth.TOP, certain=int), len)
    _add(Behaviour(depth=Depth.NONE, certain=bool), callable)
    _add(Behaviour(Action.ANYTHING, certain=bool), hasattr, isinstance)
    _add(_PRINT, print)
    _add(_DRAW, *_members(random.Random, "betavariate choice choices expovariate gammavariate gauss lognormvariate"))
    _add(_DRAW, *_members(random.Random, "normalvariate randint randrange sample seed triangular uniform"))
    _add(_DRAW, random.Random.random, random.Random.getrandbits)


def _add_containers() -> None:
    _add(Behaviour(use=Use.READ, depth=Depth.TOP, certain=list), list, list.copy)
    _add(Behaviour(use=Use.READ, depth=Depth.TOP), tuple)
    for kind, function in (list, sorted), (dict, dict), (set, set):
        _add(Behaviour(use=Use.READ, certain=kind), function)
    # These may give back an argument, or go on reading it later.
    _add(Behaviour(use=Use.KEPT), dict.get, max, min, sum)
    _add(Behaviour(use=Use.KEPT, depth=Depth.TOP), dict.items, dict.keys, dict.values, enumerate, iter, reversed, zip)
    _add(_STORE, list.append, list.clear, list.reverse, deque.append, deque.appendleft)
    _add(_STORE._replace(depth=Depth.TOP), list.extend)
    _add(_STORE._replace(depth=Depth.ALL), list.insert, set.add, set.discard)
    _add(Behaviour(Action.CONTAINER, Use.KEPT), list.pop, deque.pop, deque.popleft, dict.pop, dict.setdefault)
    _add(Behaviour(Action.ANYTHING, certain=NoneType), heapq.heappush)


_NUMPY_FORMULAS = """
    all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere around array_equal
    array_equiv array_split atleast_1d atleast_2d atleast_3d average bartlett bincount blackman block broadcast_to
    choose clip column_stack compress concat concatenate convolve copy corrcoef correlate count_nonzero cov cross
    cumprod cumsum cumulative_prod cumulative_sum delete diag diag_indices diagflat diagonal diff digitize dot dsplit
    dstack ediff1d einsum empty empty_like expand_dims extract eye fix flatnonzero flip fliplr flipud geomspace
    gradient hamming hanning histogram histogram2d histogram_bin_edges histogramdd hsplit hstack i0 identity imag
    indices inner insert interp intersect1d isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj ix_
    kaiser kron lexsort linspace logspace matrix_transpose max mean median meshgrid min moveaxis nan_to_num nanargmax
    nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum
    nanvar ndim nonzero ones ones_like outer packbits pad partition percentile poly polyadd polyder polydiv polyfit
    polyint polymul polysub polyval prod ptp quantile ravel ravel_multi_index real real_if_close repeat reshape resize
    roll rollaxis roots rot90 round searchsorted select setdiff1d setxor1d shape sinc size sort sort_complex split
    squeeze stack std sum swapaxes take take_along_axis tensordot tile trace transpose trapezoid tri tril
    tril_indices trim_zeros triu triu_indices union1d unique unique_all unique_counts unique_inverse unique_values
    unpackbits unravel_index unstack unwrap vander var vdot vsplit vstack where zeros zeros_like
"""
_ARRAY_FORMULAS = """
    all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy cumprod cumsum diagonal
    dot flatten item max mean min nonzero prod ravel repeat reshape round searchsorted squeeze std sum swapaxes take
    tobytes tolist trace transpose var view
"""


def _add_for_lowerings() -> None:
    """Describe as much of NumPy as a trace without callbacks asks about."""
    _mark([np.can_cast, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types], is_foldable=True)
    _mark([np.ravel, np.reshape, np.ndarray.ravel, np.ndarray.reshape], rebinds=True)
    _add(WRITER, *_members(np, "copyto fill_diagonal place put put_along_axis putmask"), np.ufunc.at)
    _add(WRITER, *_members(np.ndarray, "fill partition put sort"))


def _add_numpy(module: ModuleType) -> None:
    _add(FORMULA, *_members(np, _NUMPY_FORMULAS), *_public(np.linalg), *_public(np.fft))
    _add(FORMULA, *_members(np.ndarray, _ARRAY_FORMULAS), *_members(np.generic, _ARRAY_FORMULAS))
    _add(FORMULA, *_members(np.ufunc, "accumulate outer reduce reduceat"))
    # With `dtype="O"`, the members of a list are kept.
    _add(FORMULA._replace(use=Use.READ), *_members(np, "array asarray ascontiguousarray asfortranarray full full_like"))
    _add(_PRINT, *_members(np, "save savetxt savez savez_compressed"), np.ndarray.tofile)


def _add_numpy_random(module: ModuleType) -> None:
    for kind in filter(is_genuine, (module.Generator, module.RandomState)):
        _generators.add(kind)
        _add(_DRAW._replace(may_try=True), *_public(kind))
        _add(_DRAW._replace(use=Use.KEPT), kind.shuffle)
    _add(_DRAW._replace(certain=NoneType), module.seed)
    _add(Behaviour(likely=module.Generator), module.default_rng)


_SCIPY_LINALG = """
    block_diag cho_factor cho_solve cho_solve_banded cholesky cholesky_banded circulant det eig eig_banded eigh
    eigh_tridiagonal eigvals eigvalsh eigvalsh_tridiagonal expm hankel hessenberg inv ldl lstsq lu lu_factor lu_solve
    norm null_space orth pinv pinvh polar qr rq schur solve solve_banded solve_circulant solve_toeplitz
    solve_triangular solveh_banded svd svdvals toeplitz
"""
_SCIPY_SIGNAL = """
    butter convolve convolve2d correlate correlate2d decimate detrend fftconvolve filtfilt find_peaks firwin freqz
    get_window hilbert lfilter medfilt medfilt2d oaconvolve periodogram resample resample_poly savgol_filter sosfilt
    sosfiltfilt welch
"""
_SCIPY_FFT = """
    dct dctn dst dstn fft fft2 fftfreq fftn fftshift hfft idct idctn idst idstn ifft ifft2 ifftn ifftshift ihfft irfft
    irfft2 irfftn next_fast_len rfft rfft2 rfftfreq rfftn
"""


def _add_ndimage(module: ModuleType) -> None:
    """Describe all of `scipy.ndimage` but the distance transforms, whose outputs have unusual names."""
    _add(FORMULA, *(each for each in _public(module) if not each.__name__.startswith("distance_transform")))


def _add_sparse(module: ModuleType) -> None:
    kinds = (getattr(module, f"{form}_{kind}") for form in ("coo", "csc", "csr", "dia") for kind in ("array", "matrix"))
    for kind in filter(is_genuine, kinds):
        _plain_classes.add(kind)
        _sparse_classes.add(kind)
        _add(FORMULA, kind.dot)


def _add_sparse_solvers(module: ModuleType) -> None:
    """Let the solvers be tried on samples. Their effects stay unknown, since they may tidy up a matrix in place."""
    _add(Behaviour(Action.ANYTHING, may_try=True), *_members(module, "bicgstab cg gmres minres spsolve"))


# These modules are slow to import or to describe. Their entries are made when a callback first needs some, if the
# program has imported them.
_WHEN_IMPORTED: dict[str, Callable[[ModuleType], None]] = {
    "numpy": _add_numpy,
    "numpy.matlib": lambda module: _add(FORMULA, *_members(module, "repmat")),
    "numpy.random": _add_numpy_random,
    "scipy.fft": lambda module: _add(FORMULA, *_members(module, _SCIPY_FFT)),
    "scipy.linalg": lambda module: _add(FORMULA, *_members(module, _SCIPY_LINALG)),
    "scipy.ndimage": _add_ndimage,
    "scipy.signal": lambda module: _add(FORMULA, *_members(module, _SCIPY_SIGNAL)),
    "scipy.sparse": _add_sparse,
    "scipy.sparse.linalg": _add_sparse_solvers,
    "scipy.spatial.distance": lambda module: _add(FORMULA, *_members(module, "cdist pdist squareform")),
    "scipy.special": lambda module: _add(FORMULA, *_members(module, "comb factorial log_softmax logsumexp softmax")),
}


def _load_imported() -> None:
    """Make the entries for the modules that have been imported since. An entry for the module marks it as done."""
    for name, add in _WHEN_IMPORTED.items():
        if (module := sys.modules.get(name)) and entry_of(module).original is None:
            register(module)
            add(module)


_add_python()
_add_containers()
_add_for_lowerings()
