"""What a target's plug-in takes from the compiler and from the CPU's runtime.

Besides this module, a plug-in may import sdfgjit's public names and the packages that describe and rewrite programs;
docs/extending/writing_a_target.md lists them. Importing this loads nothing that `import sdfgjit` has not.
"""

from sdfgjit.cpu.backend import CpuBackend, host_model
from sdfgjit.cpu.image import FailureSite, Image
from sdfgjit.cpu.loader import Library, load_unoptimized
from sdfgjit.cpu.program import Failed, Program, Returned
from sdfgjit.cpu.runtime import view
from sdfgjit.cpu.runtime.blas import routine_address
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.dispatch.compiler import build
from sdfgjit.frontend.core.values import DTYPES
from sdfgjit.locks import fork_safe_lock
from sdfgjit.targets.interface import Backend, Optimized, Request, Runnable
from sdfgjit.targets.registry import is_own_module

__all__ = [
    "DTYPES",
    "Backend",
    "CpuBackend",
    "Failed",
    "FailureSite",
    "Image",
    "Library",
    "Optimized",
    "Program",
    "Request",
    "Returned",
    "Runnable",
    "Store",
    "build",
    "fork_safe_lock",
    "host_model",
    "is_own_module",
    "load_unoptimized",
    "routine_address",
    "view",
]
