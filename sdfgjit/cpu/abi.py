"""How Python and a compiled program exchange values: `status = entry(inputs, outputs)`, two arrays of 8-byte words.

inputs   the thread count; then each argument: an array or an object by its address, a scalar in two words.
outputs  whether an argument was written; then the values of the `Return` or the failure, in order. A scalar takes
         two words. An array takes its owner, its address, its shape and its strides in bytes; an object the first
         two of these. The exception of a callback takes one word, a reference to it.
status   the `Return.exit` reached, or for the failure with index k, -1 - k. Failure 0 is the exception of a
         signal's handler, or of a compilation during the call.

The parts of a program call each other through a table, which has a record for each. runtime/parts.ll describes it.
"""

from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet

ENTRY = "entry"
# The table of records, and the function that a record's code is until its part has been compiled.
TABLE, ENTER = "sdfgjit.parts", "sdfgjit_enter"
RECORD_WORDS, RECORD_CREDIT = 5, 1
# What a part's symbol is followed by in those of its unoptimized entry point and, for a kernel, of its record.
COUNTED, RECORD = ".counted", ".record"
ROUTINE_PREFIX = "sdfgjit.routine."
SCALAR_WORDS = 2
# Byte offsets in NumPy's array object, fixed by its ABI.
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE, ARRAY_FLAGS = 16, 24, 32, 40, 56, 64
# Bits of its flags.
C_ORDER, F_ORDER, ALIGNED, WRITEABLE = 0x1, 0x2, 0x100, 0x400
# An owner below this is not a buffer but 1 + the position of an argument.
FIRST_BUFFER = 65536
# The owner of an object is its address plus this, or null if the caller holds it.
OBJECT_TAG = 1
# By the kind of a dtype, what makes a Python number of its widest form.
NUMBER_MAKERS = {
    "b": "PyBool_FromLong",
    "i": "PyLong_FromLongLong",
    "u": "PyLong_FromUnsignedLongLong",
    "f": "PyFloat_FromDouble",
    "c": "PyComplex_FromDoubles",
}


def words(value: Expr | Memlet) -> int:
    """Return how many words a value takes in the outputs."""
    return SCALAR_WORDS if isinstance(value, Expr) else 2 + 2 * len(value.shape)
