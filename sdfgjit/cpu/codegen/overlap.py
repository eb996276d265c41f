"""The guard that an array argument which is written overlaps no other, unless the SDFG allows it."""

from collections.abc import Sequence, Set
from itertools import combinations, permutations

from sdfgjit.analysis import tuning
from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.ir.data import dense_strides
from sdfgjit.ir.nodes import Failure, Outcome

_OVERLAP = Failure(AssertionError, "the arguments overlap", (), Outcome.GUARD)
_SPAN_WORDS = 4


def check_overlap(entry: Function) -> None:
    """Write the guard into the program's entry."""
    sdfg = entry.unit.sdfg
    arrays = [name for name, data in sdfg.arguments.items() if data.is_array]
    if written := entry.unit.aliases.written_arguments(sdfg.body):
        allowed = {pair for group in sdfg.overlapping for pair in permutations(group.intersection(arrays), 2)}
        are_apart = _by_pairs if len(arrays) <= tuning.OVERLAP_MAX_INLINE else _by_sorting
        entry.require(are_apart(entry, arrays, written, allowed), _OVERLAP)


def _by_sorting(entry: Function, arrays: Sequence[str], written: Set[str], allowed: Set[tuple[str, str]]) -> str:
    """Whether the arrays are apart, as the runtime finds from the tables that runtime/overlap.ll describes."""
    module, arguments, count = entry.unit.module, entry.unit.sdfg.arguments, len(arrays)
    places, positions = _places(entry), {name: position for position, name in enumerate(arrays)}
    operands = [x for name in arrays for x in (places[name], arguments[name].dtype.itemsize, int(name in written))]
    pairs = sorted(positions[first] * count + positions[second] for first, second in allowed)
    spans = entry.out.slot(f"[{_SPAN_WORDS * count} x i64]")
    tables = f"ptr {module.table(operands)}, i64 {count}, ptr {module.table(pairs)}, i64 {len(pairs)}"
    return entry.out.value(f"call i1 @sdfgjit_are_apart(ptr {entry.argument_objects}, {tables}, ptr {spans})")


def _by_pairs(entry: Function, arrays: Sequence[str], written: Set[str], allowed: Set[tuple[str, str]]) -> str:
    """Whether the arrays are apart, by a comparison of each pair that matters."""
    out, apart = entry.out, "true"
    pairs = [pair for pair in combinations(arrays, 2) if not written.isdisjoint(pair) and pair not in allowed]
    spans = {name: _span(entry, name) for name in arrays if any(name in pair for pair in pairs)}
    for first, second in pairs:
        sides = [out.value(f"icmp ule i64 {spans[a][1]}, {spans[b][0]}") for a, b in ((first, second), (second, first))]
        apart = out.value(f"and i1 {apart}, {out.value(f'or i1 {sides[0]}, {sides[1]}')}")
    return apart


def _places(entry: Function) -> dict[str, int]:
    """Where each argument is in `entry.argument_objects`."""
    return {name: place for place, name in enumerate(entry.unit.sdfg.arguments, 1)}


def _span(entry: Function, name: str) -> tuple[str, str]:
    """The first address of an array and the one after its last. An empty array lies before all others."""
    out, values, data = entry.out, entry.values, entry.unit.sdfg.arguments[name]
    if data.strides == dense_strides(data.shape, range(len(data.shape))):
        address = out.value(f"ptrtoint ptr {out.read('ptr', values.storage[name].slots[0])} to i64")
        size = values.index(data.size_in_bytes)
        end, has_none = out.value(f"add i64 {address}, {size}"), out.value(f"icmp eq i64 {size}, 0")
        return address, out.value(f"select i1 {has_none}, i64 0, i64 {end}")
    array = out.read("ptr", values.word(entry.argument_objects, _places(entry)[name]))
    low = out.value(f"ptrtoint ptr {values.array_field(array, abi.ARRAY_DATA)} to i64")
    high, is_empty = out.value(f"add i64 {low}, {data.dtype.itemsize}"), "false"
    for axis in range(len(data.shape)):
        last = out.value(f"sub i64 {values.array_axis(array, abi.ARRAY_SHAPE, axis)}, 1")
        reach = out.value(f"mul i64 {last}, {values.array_axis(array, abi.ARRAY_STRIDES, axis)}")
        low = out.value(f"add i64 {low}, {out.value(f'call i64 @llvm.smin.i64(i64 {reach}, i64 0)')}")
        high = out.value(f"add i64 {high}, {out.value(f'call i64 @llvm.smax.i64(i64 {reach}, i64 0)')}")
        is_empty = out.value(f"or i1 {is_empty}, {out.value(f'icmp slt i64 {last}, 0')}")
    return low, out.value(f"select i1 {is_empty}, i64 0, i64 {high}")
