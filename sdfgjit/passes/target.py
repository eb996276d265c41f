"""What the transformations may know about the machine and the options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    l1_bytes: int
    l2_bytes: int
    fastmath: bool = False

    @property
    def vector_registers(self) -> int:
        """AVX2 has 16; AVX-512 and NEON have 32."""
        return 16 if self.vector_bytes == 32 else 32
