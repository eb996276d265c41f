"""Asks LLVM which loops it vectorizes: each loop carries its number through the optimizer."""

import re
from dataclasses import replace

from sdfgjit.cpu import loader
from sdfgjit.cpu.codegen.module import lower
from sdfgjit.cpu.codegen.vector_loops import planned
from sdfgjit.cpu.compilation import with_llvms_stack
from sdfgjit.cpu.machine import host
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Counted, Map
from sdfgjit.ir.sdfg import SDFG

_MARK = re.compile(r'^(!\d+) = !\{!"sdfgjit\.loop", i64 (\d+)\}', re.MULTILINE)
_LOOP = re.compile(r"^(!\d+) = distinct !\{(.*)\}", re.MULTILINE)
# A branch back to the head of a loop.
_LATCH = re.compile(r"^  br (.*), !llvm\.loop (!\d+)", re.MULTILINE)
_TARGET = re.compile(r"label %([\w.]+)")
_VECTOR_HEAD = re.compile(r"(vec\.epilog\.)?vector\.body")


@with_llvms_stack
def vector_lanes(sdfg: SDFG, fastmath: bool) -> dict[Counted, int]:
    """The lanes of each loop that stays a loop. Others were unrolled, or became a `memcpy` or `memset`.

    It gives the whole program to LLVM's optimizer, also the kernels that run as direct code.
    """
    unit = lower(sdfg, host(), fastmath, marks_loops=True)
    text, marked = str(loader.optimize(unit.module.text(), host())), unit.marked_loops or []
    marks = {name: marked[int(number)] for name, number in _MARK.findall(text)}
    loops = {name: marks[part] for name, parts in _LOOP.findall(text) for part in parts.split(", ") if part in marks}
    units = {node: replace(unit, sdfg=each) for each in unit.functions.values() for node in walk(each.body)}
    lanes = dict.fromkeys(loops.values(), 1)
    for latch in _LATCH.finditer(text):
        if not (loop := loops.get(latch[2])):
            continue
        head, code = _code_of_loop(text, latch)
        # Any other loop with vectors in it has them from an inner loop, or from packing one trip's statements.
        is_by_vectors = _VECTOR_HEAD.match(head) or (isinstance(loop, Map) and planned(loop, units.get(loop, unit)))
        if is_by_vectors and (widths := re.findall(r"<(\d+) x ", code)):
            # Interleaved loads are wider than the loop's own vectors.
            lanes[loop] = max(lanes[loop], min(map(int, widths)))
    return lanes


def _code_of_loop(text: str, latch: re.Match[str]) -> tuple[str, str]:
    """The label of a loop's head, and the code from there to its latch. The head is the target before the latch."""
    function = text.rfind("\ndefine ", 0, latch.start())
    places = {label: text.rfind(f"\n{label}:", function, latch.start()) for label in _TARGET.findall(latch[1])}
    head = max(places, key=places.__getitem__)
    return head, text[places[head] : latch.start()] if places[head] >= 0 else ""
