"""The calls into LLVM that take long, made so that several threads can be in them at once.

llvmlite makes every call under one lock. These three need none, as long as each thread has its own context and its own
target machine, so they go to llvmlite's C functions directly. ctypes releases the GIL meanwhile.
"""

import ctypes
from threading import RLock
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from sdfgjit.locks import hold_across_forks, hold_from_exit

MOST_THREADS = 8
LOCK = ffi.lib._lock._lock
# No call may be halfway through when the process forks, or when its exit destroys LLVM's global objects. So a call
# outside llvmlite's lock holds one of these. A finalizer may then need that lock, so it is taken after them.
_LANES = [RLock() for _ in range(MOST_THREADS + 1)]
for _lock in (LOCK, *_LANES):
    hold_across_forks(_lock)
for _lock in (*_LANES, LOCK):
    hold_from_exit(_lock)


class _Module(llvm.ModuleRef):  # type: ignore[misc]
    """A module with a context of its own. The context must go after the module, even in a garbage collection."""

    def _dispose(self) -> None:
        super()._dispose()
        self._capi.LLVMPY_ContextDispose(self._context)


def parse(llvm_ir: str) -> llvm.ModuleRef:
    """Return the verified module for a text. Raises RuntimeError if it is invalid."""
    context = ffi.lib.LLVMPY_ContextCreate()
    with ffi.OutputString() as error:
        if not (pointer := _call("LLVMPY_ParseAssembly", context, llvm_ir.encode(), error)):
            ffi.lib.LLVMPY_ContextDispose(context)
            raise RuntimeError(f"LLVM IR parsing error\n{error}")
    module = _Module(pointer, context)
    with ffi.OutputString() as error:
        if _call("LLVMPY_VerifyModule", module, error):
            raise RuntimeError(str(error))
    return module


def run_passes(manager: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    _call("LLVMPY_RunNewModulePassManager", manager, module, builder)


def emit_object(target: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    with ffi.OutputString() as error:
        if not (buffer := _call("LLVMPY_TargetMachineEmitToMemory", target, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def _call(name: str, *arguments: Any) -> Any:
    """Call one of llvmlite's C functions in a free lane, or else in the first once that is free."""
    function = getattr(ffi.lib, name)._cfn
    for lane in _LANES:
        try:
            if lane.acquire(blocking=False):
                return function(*arguments)
        finally:
            if lane._is_owned():  # type: ignore[attr-defined]
                lane.release()
    with _LANES[0]:
        return function(*arguments)
