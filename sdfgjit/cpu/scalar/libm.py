"""Calls into the C math library, with glibc's vector variants where this process has them."""

import platform
from collections.abc import Collection, Mapping

from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.runtime.libm import PREFIX, address_of
from sdfgjit.cpu.scalar.register import Register
from sdfgjit.cpu.scalar.types import NoVectorForm, register_type, vector_type
from sdfgjit.cpu.writer import ModuleWriter

PURE = "nounwind willreturn memory(none) speculatable"


def _vector_abis(machine: Machine) -> list[tuple[str, int]]:
    """The letter in the vector function ABI, and the bits, of each register width that the machine can pass."""
    architecture = machine.triple.partition("-")[0]
    if architecture != platform.machine():
        return []
    if architecture == "aarch64":
        return [("n", 64), ("n", 128)]
    if architecture != "x86_64":
        return []
    features = machine.features.split(",")
    wide = [("d", 256, "+avx2"), ("e", 512, "+avx512f")]
    return [("b", 128)] + [(abi, bits) for abi, bits, need in wide if need in features and bits <= machine.vector_bits]


def variants_attribute(function: str, arity: int, variants: Mapping[int, str]) -> str:
    """The attribute that tells the vectorizer what to call in place of `function`, by number of lanes."""
    mappings = ",".join(f"_ZGV_LLVM_N{lanes}{'v' * arity}_{function}({name})" for lanes, name in variants.items())
    return f'"vector-function-abi-variant"="{mappings}"' if variants else ""


def keep_alive(module: ModuleWriter, owner: str, functions: Collection[str]) -> None:
    """Keep functions until the vectorizer runs, although nothing calls them yet, by a table that is never emitted."""
    pointers = ", ".join(f"ptr @{function}" for function in functions)
    module.declare(f'@{owner}.variants = constant [{len(functions)} x ptr] [{pointers}], section "llvm.metadata"')


class MathLibrary:
    """Declares the functions that are called, and records what the loader has to bind."""

    def __init__(self, machine: Machine, uses_variants: bool = True) -> None:
        self.imports: dict[str, int] = {}
        self._abis = _vector_abis(machine) if uses_variants else []
        self.vector_bits = [bits for _, bits in self._abis]
        self.has_fma = "+fma" in machine.features.split(",") or machine.triple.startswith(("aarch64", "arm64"))
        # Whether a call may become one of a vector variant, which rounds otherwise than the scalar function.
        self.has_used_variants = False

    def call(self, name: str, x: Register, *others: Register, has_variants: bool = True) -> Register:
        """A real function, by the name of its double version."""
        name += "f" if x.width == 32 else ""
        symbol, arity, module = PREFIX + name, 1 + len(others), x.out.module
        self._bind(symbol)
        variants = {}
        for abi, bits in self._abis if has_variants else ():
            lanes = bits // x.width
            variant, vector = f"_ZGV{abi}N{lanes}{'v' * arity}_{name}", vector_type(register_type(x.dtype), lanes)
            if self._bind(variant):
                module.declare(f"declare {vector} @{variant}({', '.join([vector] * arity)}) {PURE}")
                variants[lanes] = variant
        self.has_used_variants |= bool(variants)
        if x.lanes > 1:
            if x.lanes not in variants:
                raise NoVectorForm
            return x.call(variants[x.lanes], *others)
        keep_alive(module, symbol, variants.values())
        attributes = f"{PURE} {variants_attribute(symbol, arity, variants)}"
        module.declare(f"declare {x.type} @{symbol}({', '.join([x.type] * arity)}) {attributes}")
        return x.call(symbol, *others)

    def call_complex(self, name: str, *parts: Register) -> tuple[Register, Register]:
        """A function of double complex numbers, which x86-64 and AArch64 pass and return as pairs of doubles."""
        symbol, pair, first = PREFIX + name, "{double, double}", parts[0]
        first.require_one_lane()
        self._bind(symbol)
        first.out.module.declare(f"declare {pair} @{symbol}({', '.join(['double'] * len(parts))}) {PURE}")
        result = first.out.value(f"call {pair} @{symbol}({', '.join(part.typed for part in parts)})")
        return first.emit(f"extractvalue {pair} {result}, 0"), first.emit(f"extractvalue {pair} {result}, 1")

    def _bind(self, symbol: str) -> bool:
        """Have the loader bind a symbol. Returns whether this process has it."""
        address = address_of(symbol)
        if address is not None:
            self.imports[symbol] = address
        return address is not None
