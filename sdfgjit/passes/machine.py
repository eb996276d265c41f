"""The machine model: what passes may know about the hardware."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MachineModel:
    """The width of a vector register, and the sizes of one core's first two data caches. The defaults are typical."""

    vector_bytes: int = 32
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20

    @property
    def vector_registers(self) -> int:
        """The number of vector registers: AVX2 has 16, and AVX-512 and NEON have 32."""
        return 16 if self.vector_bytes == 32 else 32
