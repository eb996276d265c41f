"""The machine model: what passes may know about the hardware."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MachineModel:
    """The width of a vector register, and the sizes of one core's first two data caches."""

    vector_bytes: int
    l1_bytes: int
    l2_bytes: int

    @property
    def vector_registers(self) -> int:
        """The number of vector registers: AVX2 has 16, and AVX-512 and NEON have 32."""
        return 16 if self.vector_bytes == 32 else 32
