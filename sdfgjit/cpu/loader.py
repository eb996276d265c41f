"""From LLVM IR to object code, and from object code to addresses in this process."""

import ctypes
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import llvmlite.binding as llvm

from sdfgjit.cpu import llvm_calls
from sdfgjit.cpu.llvm_passes import pipeline
from sdfgjit.cpu.machine import Machine, host

# LLVM recurses along chains of instructions.
STACK_BYTES = 32 << 20

# The target machines that no thread is using, by processor and level. Each serves one compilation at a time.
_idle_targets: dict[tuple[Machine, int], list[llvm.TargetMachine]] = {}


class Library:
    """The addresses of loaded code, which stays mapped for as long as this object lives."""

    def __init__(self, addresses: Mapping[str, int], resources: ExitStack) -> None:
        self._addresses = addresses
        # Not at exit, when daemon threads may still be running the code.
        weakref.finalize(self, resources.close).atexit = False

    def __getitem__(self, name: str) -> int:
        return self._addresses[name]


def optimize(llvm_ir: str, machine: Machine, is_direct: bool = False) -> llvm.ModuleRef:
    """Return a verified module for `machine`, optimized and vectorized. Raises RuntimeError if the IR is invalid."""
    with _target_machine(machine) as target:
        module = _parse(llvm_ir, target)
        manager, builder = pipeline(target, is_direct)
        with builder, manager:
            llvm_calls.run_passes(manager, module, builder)
    return module


def assembly(module: llvm.ModuleRef, machine: Machine) -> str:
    with _target_machine(machine) as target, module.clone() as copy:
        return str(target.emit_assembly(copy))


def emit_object(module: llvm.ModuleRef, machine: Machine) -> bytes:
    """Return object code for `load`, which holds no addresses. That rewrites the module, so it comes last."""
    with _target_machine(machine) as target:
        return llvm_calls.emit_object(target, module)


def emit_unoptimized(llvm_ir: str, machine: Machine) -> bytes:
    """Return object code for the IR as written, in a fraction of the time that optimized code takes."""
    with _target_machine(machine, level=0) as target, _parse(llvm_ir, target) as module:
        return llvm_calls.emit_object(target, module)


def load(object_code: bytes | Sequence[bytes], imports: Mapping[str, int], exports: Sequence[str]) -> Library:
    """Link objects against `imports` and the symbols of the process. Raises RuntimeError if one is missing."""
    _initialize()
    builder = llvm.JITLibraryBuilder()
    for each in [object_code] if isinstance(object_code, bytes) else object_code:
        builder.add_object_img(each)
    builder.add_current_process()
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
    return llvm_calls.parse(f"{_preamble(target)} {llvm_ir}")


@cache
def _preamble(target: llvm.TargetMachine) -> str:
    return f'target datalayout = "{target.target_data}" target triple = "{target.triple}"'


def _initialize() -> None:
    with llvm_calls.LOCK:  # Setting an option is not safe while another thread has begun to compile.
        _initialize_once()


@cache
def _initialize_once() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # LLVM 22's SLP scheduler can fail an assertion on such elements, which aborts the process.
    if llvm.llvm_version_info >= (22,):
        llvm.set_option("sdfgjit", "-slp-copyable-elements=false")
    if sys.platform == "linux":
        # LLVM turns some instructions into calls to these, and only globally loaded libraries are searched.
        for name in ("libm.so.6", "libgcc_s.so.1"):
            with suppress(OSError):
                ctypes.CDLL(name, ctypes.RTLD_GLOBAL)


@contextmanager
def _target_machine(machine: Machine, level: int = 3) -> Iterator[llvm.TargetMachine]:
    """A target machine that no other thread uses during the block."""
    idle = _idle_targets.setdefault((machine, level), [])
    try:
        target = idle.pop()
    except IndexError:
        target = _new_target_machine(machine, level)
    yield target
    idle.append(target)


def _new_target_machine(machine: Machine, level: int) -> llvm.TargetMachine:
    _initialize()
    target = llvm.Target.from_triple(machine.triple)
    # LLVM underrates what x86's gathers cost, and makes them even of a few loads from neighbouring rows.
    tuning = "+prefer-no-gather" if machine.triple.startswith("x86_64") else ""
    features = ",".join(filter(None, [machine.features, tuning]))
    return target.create_target_machine(machine.cpu, features, opt=level, reloc="pic", codemodel="small")
