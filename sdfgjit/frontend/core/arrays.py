"""The primitives under every array operation: defer, broadcast, store and compact.

An operation gives a *deferred* array, which is only a formula for its elements. It is stored when it gets a name, or
when something that it reads is about to change, so a whole statement becomes one map.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.frontend.core.axis_orders import common_order, ranks_of
from sdfgjit.frontend.core.bitmasks import CountedMask
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.values import ArrayValue, Element, Position, Selection, Value, number
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    TRUE,
    Expr,
    Operation,
    Read,
    any_of,
    cast,
    compare,
    constant,
    equal,
    index_value,
    operation,
    select,
)
from sdfgjit.ir.index import ONE, ZERO, Index, minimum, product, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.operations import ELEMENTARY
from sdfgjit.ir.resolution import Resolution, combined

_LARGEST_SIZE = 2**60
_COSTLY = ELEMENTARY | {"sqrt", "floor_divide", "remainder", "fmod"}


def deferred(
    b: Builder, dtype: DType, shape: Sequence[Index], element: Element, order: Sequence[int] | None = None
) -> ArrayValue:
    """A new array that is not stored until it has to be."""
    ranks = ranks_of(range(len(shape)) if order is None else order, shape)
    return b.deferred.add(ArrayValue(dtype, tuple(shape), ranks, element=element, region=b.region))


def selected(b: Builder, dtype: DType, count: Index, selection: Selection) -> ArrayValue:
    """A new vector of the `count` elements that a mask keeps, which is not compacted until it has to be."""
    return b.deferred.add(ArrayValue(dtype, (count,), (1,), selection=selection, region=b.region))


def everywhere(expr: Expr) -> Element:
    """The formula that has the same value at every position."""
    return lambda position: expr


def scalar_or_array(b: Builder, array: ArrayValue) -> Value:
    """The array, or its element if it has no axes, as NumPy's functions give it."""
    return array if array.shape else number(array.dtype.type, b.load(array.reader()(())))


def stored(b: Builder, array: ArrayValue, hint: str = "tmp") -> ArrayValue:
    """The same array, now in memory."""
    if array.memlet is None:
        out = b.allocate(array.dtype, array.shape, array.order, hint)
        if array.element:
            fill(b, out, array.element)
        elif array.selection:
            _compact(b, out, array.selection)
        b.will_change(array)
        array.memlet, array.data, array.element = out.memlet, out.data, None
    return array


def store_pending(b: Builder) -> None:
    """Store the statement's deferred arrays, because what they read may be about to change."""
    for array in b.deferred.pending():
        stored(b, array)
    b.deferred.forget()


def reader(b: Builder, array: ArrayValue) -> Element:
    """The formula for the array's elements. A selection is stored first."""
    return (array if array.element else stored(b, array)).reader()


def selection_of(b: Builder, array: ArrayValue) -> Selection | None:
    """The array before compaction, if it is a selection and that form still describes it."""
    selection = array.selection
    return selection if selection and (array.memlet is None or selection.epoch == b.deferred.epoch) else None


def converted(b: Builder, array: ArrayValue, dtype: DType, order: Sequence[int] | None = None) -> ArrayValue:
    """A copy in another dtype, by default in the same axis order."""
    if selection := selection_of(b, array):
        source = selection.element
        return selected(b, dtype, array.shape[0], selection._replace(element=lambda at: cast(source(at), dtype)))
    element = reader(b, array)
    order = array.copy_order if order is None else order
    return deferred(b, dtype, array.shape, lambda at: cast(element(at), dtype), order)


def in_memory(b: Builder, array: ArrayValue, dtype: DType) -> ArrayValue:
    """The array as plain elements of `dtype`, for a library node."""
    return stored(b, array if array.dtype == dtype and not array.part else converted(b, array, dtype))


def fill(b: Builder, out: ArrayValue, element: Element, keep: Element | None = None) -> None:
    """Store a formula into `out`, only where `keep` holds. The formula must not read other elements of `out`."""
    with b.nest(out.shape, out.order) as position, b.when(keep(position) if keep else TRUE):
        store_element(b, out, position, element(position))


def store_element(b: Builder, out: ArrayValue, position: Position, value: Expr, wcr: Resolution | None = None) -> None:
    """Store one element, converted to the array's dtype. With `wcr`, it is combined with the old one."""
    memlet, data = out.stored
    target, value = memlet.at(position), cast(value, out.dtype)
    if out.part:
        old = Read(data.dtype, target)
        value = combined(wcr, operation(out.part, out.dtype, old), value) if wcr else value
        parts = (value if part == out.part else operation(part, out.dtype, old) for part in ("real", "imag"))
        value, wcr = operation("complex", data.dtype, *parts), None
    b.emit(nodes.Tasklet(target, value, wcr))


def check_writeable(b: Builder, target: ArrayValue) -> None:
    """Have the program raise if the array is read-only. NumPy does so first, even if nothing is to be stored."""
    if not target.writeable:
        b.fail(ValueError, "assignment destination is read-only")


def prepare_write(b: Builder, target: ArrayValue) -> None:
    """Record that the user's array is about to be stored to. It is put in memory, and checked to be writeable."""
    check_writeable(b, stored(b, target))
    b.remember(("written", b.deferred.epoch), b.aliases.sharing(target.container))
    b.deferred.invalidate()


def version(b: Builder, *exprs: Expr) -> int:
    """The first epoch since which nothing that the expressions read has been written, as far as is known."""
    read, epoch = {memlet.container for expr in exprs for memlet in expr.reads}, b.deferred.epoch
    while (written := b.recall(("written", epoch - 1))) and read.isdisjoint(written):
        epoch -= 1
    return epoch


def overwrite(b: Builder, target: ArrayValue, element: Element, keep: Element | None = None) -> None:
    """Store into a user's array as NumPy does: as if everything were read before anything is written."""
    prepare_write(b, target)
    with b.into() as draft:
        fill(b, target, element, keep)
    body = draft.finished()
    found = accesses_in(body)
    written = {access.memlet for access in found if access.is_write}
    sharing = b.aliases.sharing(target.container)
    hazards = [a.memlet for a in found if a.memlet.container in sharing and a.memlet not in written]
    if not hazards or not body[0].bodies:
        b.draft.extend(body)
    elif (copying := _with_operand_copies(b, body, hazards)) is not None:
        b.draft.extend(copying)
    else:
        if keep:
            mask = b.allocate(BOOL, target.shape, target.order)
            fill(b, mask, keep)
            keep = mask.reader()
        values = b.allocate(target.dtype, target.shape, target.order)
        fill(b, values, element, keep)
        fill(b, target, values.reader(), keep)


def _with_operand_copies(b: Builder, body: nodes.Body, hazards: list[Memlet]) -> nodes.Body | None:
    """The store, reading copies of the overlapping operands; None unless each is smaller than the result."""
    scopes, inner = perfect_nest(body[0])
    counters = {scope.symbol for scope in scopes}
    if len(inner) != 1 or not isinstance(inner[0], nodes.Tasklet) or any(counters <= m.symbols for m in hazards):
        return None
    copies: dict[Expr, Expr] = {}
    for read in inner[0].value.walk():
        if isinstance(read, Read) and read.memlet in hazards:
            used = [scope for scope in scopes if scope.symbol in read.symbols]
            names = [scope.symbol for scope in used]
            copy = b.allocate(read.dtype, [scope.extent for scope in used])
            with b.nest(copy.shape) as position:
                store_element(b, copy, position, read.substitute(dict(zip(names, position, strict=True))))
            copies[read] = copy.reader()([symbol(name) for name in names])
    value = inner[0].value.with_leaves(lambda leaf: copies.get(leaf, leaf))
    return nested_in(scopes, (replace(inner[0], value=value),))


def _compact(b: Builder, out: ArrayValue, selection: Selection) -> None:
    """Store the elements that the selection keeps, one after another."""
    assert isinstance(selection.mask, CountedMask)
    with selection.mask.each_kept(b, out.container) as (slot, position):
        store_element(b, out, [slot], selection.element(position))


def is_costly(expr: Expr) -> bool:
    """Whether the expression is too slow to be worth computing twice."""
    operations = (part for part in expr.walk() if isinstance(part, Operation))
    return any(part.name in _COSTLY or any(each.dtype.kind == "c" for each in part.operands) for part in operations)


def result_order(b: Builder, operands: Iterable[ArrayValue], ndim: int) -> tuple[int, ...]:
    """The axis order of an element-wise result, in which an axis of one element has no say."""
    return common_order([(0,) * (ndim - each.ndim) + significant_ranks(b, each) for each in operands], ndim)


def significant_ranks(b: Builder, array: ArrayValue) -> tuple[int, ...]:
    """The array's ranks, with 0 for each axis that is known to have one element."""
    return tuple(0 if b.facts.canonical(n) is ONE else rank for rank, n in zip(array.ranks, array.shape, strict=True))


def broadcast_shape(
    b: Builder, shapes: Sequence[Sequence[Index]], error: type[Exception] = ValueError
) -> tuple[Index, ...]:
    """The shape that NumPy broadcasts these to. The program raises `error` if they do not fit."""
    ndim = max(map(len, shapes), default=0)
    result = [ONE] * ndim
    for shape in shapes:
        for axis, extent in enumerate(shape, ndim - len(shape)):
            result[axis] = _broadcast_extent(b, result[axis], extent, error)
    return tuple(result)


def _broadcast_extent(b: Builder, left: Index, right: Index, error: type[Exception]) -> Index:
    """The extent that two broadcast to. If the arguments do not decide which is 1, it is found at run time."""
    left, right = b.facts.canonical(left), b.facts.canonical(right)
    if left is ONE or right is ONE:
        return right if left is ONE else left
    if b.facts.are_equal(left, right) or b.facts.are_equal(right, ONE):
        return left
    if b.facts.are_equal(left, ONE):
        return right
    fits = any_of(equal(left, right), equal(left, 1), equal(right, 1))
    b.check(fits, error, "operands could not be broadcast together, with extents {} and {}", left, right)
    for one in (left, right):
        if b.facts.decide_branch(equal(one, 1)) is False:
            return one
    return b.index(select(equal(left, 1), index_value(right), index_value(left)), "extent", EXTENT_RANGE)


def broadcast_position(b: Builder, shape: Sequence[Index], target: Sequence[Index], position: Position) -> list[Index]:
    """The position at which an operand of `shape` is read, for one in the `target` shape that it broadcasts to."""
    found = []
    for extent, wanted, index in zip(reversed(shape), reversed(target), reversed(position), strict=False):
        extent, wanted = b.facts.canonical(extent), b.facts.canonical(wanted)
        if extent is ONE or extent is wanted:
            found.append(ZERO if extent is ONE else index)
        elif b.facts.prove(equal(extent, wanted)):
            found.append(index)
        else:
            found.append(minimum(index, extent - 1))
    return [ZERO] * (len(shape) - len(found)) + found[::-1]


def broadcast_reader(b: Builder, array: ArrayValue, target: Sequence[Index]) -> Element:
    """The formula for the array's elements, broadcast to the `target` shape."""
    element = reader(b, array)
    if array.shape == tuple(target):
        return element
    # The facts that hold here may not be in reach when the element is asked for.
    pattern = Memlet("", tuple(broadcast_position(b, array.shape, target, axes(len(target)))), tuple(target))
    return lambda position: element(pattern.at(position).subset)


def check_broadcasts_to(b: Builder, shape: Sequence[Index], target: Sequence[Index]) -> None:
    """Have the program raise unless `shape` broadcasts to exactly `target`."""
    padded = [ONE] * (len(shape) - len(target)) + list(target)
    for extent, wanted in zip(reversed(shape), reversed(padded), strict=False):
        if b.facts.canonical(extent) is not ONE and not any(b.facts.are_equal(extent, n) for n in (wanted, ONE)):
            fits = any_of(equal(extent, wanted), equal(extent, 1))
            b.check(fits, ValueError, "could not broadcast an axis of {} elements into one of {}", extent, wanted)


def check_extents_equal(
    b: Builder, left: Index, right: Index, message: str, error: type[Exception] = ValueError
) -> None:
    """Have the program raise unless two extents are equal. `message` is a template for them."""
    if not b.facts.are_equal(left, right):
        b.check(equal(left, right), error, message, left, right)


def check_size(b: Builder, *factors: Index) -> None:
    """Have the program raise if the product is more than any array holds, before extents can wrap around."""
    if max(map(abs, b.facts.interval(product(factors)))) > 4 * _LARGEST_SIZE:
        size: Expr = constant(1, FLOAT64)
        for factor in factors:
            size = operation("multiply", FLOAT64, size, cast(index_value(factor), FLOAT64))
        b.check(compare("less", operation("absolute", FLOAT64, size), _LARGEST_SIZE), ValueError, "array is too big")
