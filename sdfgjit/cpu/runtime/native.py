"""Compiles and loads the runtime's IR, once per process."""

import ctypes
import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import MappingProxyType

from sdfgjit.cpu import loader
from sdfgjit.cpu.machine import host, memory_bytes
from sdfgjit.cpu.runtime import capi
from sdfgjit.locks import fork_safe_lock

# As with realloc, the result of sdfgjit_allocate is `noalias`: the reference passed in must not be used afterwards.
DECLARATIONS = """\
declare void @sdfgjit_parallel(ptr, ptr, i64, i64) nounwind
declare noalias align 64 ptr @sdfgjit_allocate(ptr, i64) nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)
declare noalias align 64 ptr @sdfgjit_allocate_for_zeros(ptr, i64, ptr) nounwind
    memory(argmem: readwrite, inaccessiblemem: readwrite)
declare i64 @sdfgjit_size_times(i64, i64) nounwind willreturn memory(none) speculatable
declare ptr @sdfgjit_poll() cold nounwind memory(inaccessiblemem: readwrite)
declare i64 @sdfgjit_poll_for(ptr, ptr, i64) cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)
declare i1 @sdfgjit_are_apart(ptr, ptr, i64, ptr, i64, ptr) nounwind memory(read, argmem: readwrite)
declare ptr @sdfgjit_stack_floor() nounwind memory(inaccessiblemem: read)
declare i64 @sdfgjit_with_stack(ptr, ptr, ptr, i64, i64) nounwind
declare void @sdfgjit_retain(ptr) nounwind memory(argmem: readwrite)
declare void @sdfgjit_release(ptr) nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)
"""

_FOR_PROGRAMS = tuple(re.findall(r"@(\w+)", DECLARATIONS))
# Declared by the programs that have callbacks, or are profiled.
_OPTIONAL = (
    "sdfgjit_hold",
    "sdfgjit_hold_object",
    "sdfgjit_take_gil",
    "sdfgjit_give_gil_back",
    "sdfgjit_share_gil",
    "sdfgjit_tripwire",
    "sdfgjit_fetch_exception",
    "sdfgjit_box_object",
    "sdfgjit_box_array",
    "sdfgjit_box_window",
    "sdfgjit_call",
    "sdfgjit_nanoseconds",
)
_PORTABLE_PARTS = "threads memory cache zeros arrays objects sampling overlap signals stacks parts".split()
# A function or variable that the IR defines, and that is not `internal` or `private`.
_EXPORT = re.compile(r"^(?:define (?:void|ptr|i\d+) @(\w+)|@(\w+) = global)", re.MULTILINE)
# Variables of the runtime, and the functions of Python 3.14 and later that they point to.
_PYTHON_STACK_SETTERS = {
    "sdfgjit_set_python_stack": "PyUnstable_ThreadState_SetStackProtection",
    "sdfgjit_reset_python_stack": "PyUnstable_ThreadState_ResetStackProtection",
}
_LOADING_STACK_BYTES = 8 << 20

# Gives the bytes under a key, which the function makes if they are missing.
Cache = Callable[[str, Callable[[], bytes]], bytes]

_lock = fork_safe_lock()
_cached: Cache = lambda _, make: make()  # noqa: E731


def use_cache(cached: Cache) -> None:
    """Have the runtime's object code come from a cache, unless it is loaded already."""
    global _cached
    _cached = cached


@cache
def symbols() -> Mapping[str, int]:
    """Return the addresses of the functions that compiled programs may import."""
    return MappingProxyType({name: address(name) for name in _FOR_PROGRAMS + _OPTIONAL})


def address(name: str) -> int:
    """Return the address of a function or variable that the runtime exports."""
    with _lock:
        return _library()[name]


def source(triple: str) -> str:
    """Return the runtime's IR for a processor and system, as one module."""
    processor = triple.partition("-")[0].replace("arm64", "aarch64")
    system = "darwin" if "-apple-" in triple else "linux" if "-linux" in triple else None
    if processor not in ("x86_64", "aarch64") or system is None:
        raise NotImplementedError(f"sdfgjit runs on x86-64 and AArch64, under Linux and macOS, not on {triple}")
    parts = ("libc", f"platform/{processor}", f"platform/{system}", *_PORTABLE_PARTS)
    return "\n".join((Path(__file__).parent / f"{part}.ll").read_text(encoding="utf-8") for part in parts)


def _do_nothing() -> None:
    """A frame in which the interpreter can switch threads and handle signals."""


def _load() -> loader.Library:
    # Optimizing would add over 100 ms to every process, to save nanoseconds in code that mostly waits for memory.
    text = source(host().triple)
    exports = [function or variable for function, variable in _EXPORT.findall(text)]
    code = _cached(repr((text, host())), lambda: loader.emit_unoptimized(text, host()))
    return loader.load(code, capi.imports(), exports)


def _load_on_large_stack() -> loader.Library:
    """Load the runtime on a new thread, since this one's stack may be too small for LLVM.

    Later compilations switch stacks, but it is the runtime that does so.
    """
    with ThreadPoolExecutor(1) as pool:
        usual = threading.stack_size(_LOADING_STACK_BYTES)
        try:
            future = pool.submit(_load)
        except RuntimeError:  # No thread can be started.
            return _load()
        finally:
            threading.stack_size(usual)
    return future.result()


@cache
def _library() -> loader.Library:
    """Return the loaded and initialized runtime."""
    library = _load() if threading.current_thread() is threading.main_thread() else _load_on_large_stack()
    # Never unloaded: workers run its code, and arrays call its handler, until the process is gone.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    ctypes.PYFUNCTYPE(None)(library["sdfgjit_prepare_arrays"])()
    ctypes.PYFUNCTYPE(None)(library["sdfgjit_prepare_stacks"])()
    for variable, name in _PYTHON_STACK_SETTERS.items():
        if hasattr(ctypes.pythonapi, name):
            ctypes.c_void_p.from_address(library[variable]).value = capi.python_address(name)

    ctypes.c_void_p.from_address(library["sdfgjit_empty_function"]).value = id(_do_nothing)
    ctypes.c_int64.from_address(library["sdfgjit_cache_limit"]).value = min(1 << 30, memory_bytes() // 16)
    main_thread = ctypes.c_void_p.from_address(library["sdfgjit_main_thread"])
    main_thread.value = threading.main_thread().ident
    os.register_at_fork(after_in_child=lambda: setattr(main_thread, "value", threading.get_ident()))
    for name in ("sdfgjit_threads_after_fork", "sdfgjit_cache_after_fork"):
        os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(library[name]))
    return library
