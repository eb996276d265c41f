"""Asks LLVM which loops it vectorizes: each loop carries its number through the optimizer."""

import re

from sdfgjit.cpu import loader
from sdfgjit.cpu.codegen.module import lower
from sdfgjit.cpu.compilation import with_llvms_stack
from sdfgjit.cpu.machine import host
from sdfgjit.ir.nodes import Counted
from sdfgjit.ir.sdfg import SDFG

_MARK = re.compile(r'^(!\d+) = !\{!"sdfgjit\.loop", i64 (\d+)\}', re.MULTILINE)
_LOOP = re.compile(r"^(!\d+) = distinct !\{(.*)\}", re.MULTILINE)
# From the head of a vector loop to the branch back to it.
_VECTOR_LOOP = re.compile(
    r"^((?:vec\.epilog\.)?vector\.body[\w.]*):(.*?)label %\1,[^\n]*!llvm\.loop (!\d+)", re.M | re.S
)


@with_llvms_stack
def vector_lanes(sdfg: SDFG, fastmath: bool) -> dict[Counted, int]:
    """The lanes of each loop that stays a loop. Others were unrolled, or became a `memcpy` or `memset`."""
    marked: list[Counted] = []
    text = str(loader.optimize(lower(sdfg, host(), fastmath, marked_loops=marked).module.text(), host()))
    marks = {name: marked[int(number)] for name, number in _MARK.findall(text)}
    loops = {name: marks[part] for name, parts in _LOOP.findall(text) for part in parts.split(", ") if part in marks}
    lanes = dict.fromkeys(loops.values(), 1)
    for _, code, name in _VECTOR_LOOP.findall(text):
        if name in loops and (widths := re.findall(r"<(\d+) x ", code)):
            # Interleaved loads are wider than the loop's own vectors.
            lanes[loops[name]] = max(lanes[loops[name]], min(map(int, widths)))
    return lanes
