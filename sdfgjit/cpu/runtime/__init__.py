"""The native runtime of compiled programs: a thread pool, reference-counted buffers, and arrays over them.

It is written in LLVM IR, so that it needs no C compiler, and is compiled on first use.
"""

from sdfgjit.cpu.runtime.bindings import cached_bytes, live_buffers, view
from sdfgjit.cpu.runtime.native import DECLARATIONS, symbols

__all__ = ["DECLARATIONS", "cached_bytes", "live_buffers", "symbols", "view"]
