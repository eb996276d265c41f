"""Direct code: loop nests that are written in their final form, so that LLVM has only to select instructions.

LLVM's optimizer spends most of its time finding out what the SDFG already says: which values are invariant in a loop,
and which iterations are independent. So `hoisting` writes each value outside the loops that it does not vary in, and
`vectors` writes an innermost map in vectors. A nest that needs more than that raises `NeedsOptimizer`, and is written
again as plain loops for all of LLVM's passes.
"""

from sdfgjit.cpu.codegen.direct.plans import NeedsOptimizer
from sdfgjit.cpu.codegen.direct.translator import DirectTranslator

__all__ = ["DirectTranslator", "NeedsOptimizer"]
