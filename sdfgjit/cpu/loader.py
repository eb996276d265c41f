"""From LLVM IR to object code, and from object code to addresses in this process."""

import ctypes
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache

import llvmlite.binding as llvm

from sdfgjit.cpu.llvm_passes import run_passes
from sdfgjit.cpu.machine import Machine, host
from sdfgjit.locks import hold_across_forks, hold_from_exit

# llvmlite makes every call into LLVM under this lock, which is what makes this module thread-safe. Another thread's
# call must not be halfway through when the process forks, or when its exit destroys LLVM's global objects.
_LLVM_LOCK = llvm.ffi.lib._lock._lock
hold_across_forks(_LLVM_LOCK)
hold_from_exit(_LLVM_LOCK)


class Library:
    """The addresses of loaded code, which stays mapped for as long as this object lives."""

    def __init__(self, addresses: Mapping[str, int], resources: ExitStack) -> None:
        self._addresses = addresses
        # Not at exit, when daemon threads may still be running the code.
        weakref.finalize(self, resources.close).atexit = False

    def __getitem__(self, name: str) -> int:
        return self._addresses[name]


def optimize(llvm_ir: str, machine: Machine) -> llvm.ModuleRef:
    """Return a verified module for `machine`, optimized and vectorized. Raises RuntimeError if the IR is invalid."""
    module = _parse(llvm_ir, _target_machine(machine))
    run_passes(module, _target_machine(machine))
    return module


def assembly(module: llvm.ModuleRef, machine: Machine) -> str:
    # Code generation rewrites the module that it is given, hence the clone.
    return str(_target_machine(machine).emit_assembly(module.clone()))


def emit_object(module: llvm.ModuleRef, machine: Machine) -> bytes:
    """Return object code for `load`. It holds no addresses, so another process can load it too."""
    return bytes(_target_machine(machine).emit_object(module.clone()))


def emit_unoptimized(llvm_ir: str, machine: Machine) -> bytes:
    """Return object code for the IR as written, in a fraction of the time that optimized code takes."""
    target = _target_machine(machine, level=0)
    return bytes(target.emit_object(_parse(llvm_ir, target)))


def load(object_code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> Library:
    """Link object code against `imports` and the symbols of the process. Raises RuntimeError if one is missing."""
    _initialize()
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with ExitStack() as resources:
        # One linker per library, since only closing the linker unmaps its code. JITLink keeps the sections together
        # and adds stubs for distant symbols, which the small code model relies on.
        linker = resources.enter_context(llvm.create_lljit_compiler(use_jit_link=True))
        tracker = resources.enter_context(builder.link(linker, "sdfgjit"))
        return Library({name: tracker[name] for name in exports}, resources.pop_all())


def load_unoptimized(llvm_ir: str, imports: Mapping[str, int], exports: Sequence[str]) -> Library:
    """Compile IR as written, for this processor, and `load` it."""
    return load(emit_unoptimized(llvm_ir, host()), imports, exports)


def _parse(llvm_ir: str, target: llvm.TargetMachine) -> llvm.ModuleRef:
    # The layout must precede the code, because the parser derives omitted alignments from it. It shares the first
    # line so that errors give the caller's line numbers.
    module = llvm.parse_assembly(f'target datalayout = "{target.target_data}" {llvm_ir}')
    module.triple = target.triple
    module.verify()
    return module


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # LLVM 22's SLP scheduler can fail an assertion on such elements, which aborts the process.
    llvm.set_option("sdfgjit", "-slp-copyable-elements=false")
    if sys.platform == "linux":
        # LLVM turns some instructions into calls to these, and only globally loaded libraries are searched.
        for name in ("libm.so.6", "libgcc_s.so.1"):
            with suppress(OSError):
                ctypes.CDLL(name, ctypes.RTLD_GLOBAL)


@cache
def _target_machine(machine: Machine, level: int = 3) -> llvm.TargetMachine:
    _initialize()
    target = llvm.Target.from_triple(machine.triple)
    # LLVM underrates what x86's gathers cost, and makes them even of a few loads from neighbouring rows.
    tuning = "+prefer-no-gather" if machine.triple.startswith("x86_64") else ""
    features = ",".join(filter(None, [machine.features, tuning]))
    return target.create_target_machine(machine.cpu, features, opt=level, reloc="pic", codemodel="small")
