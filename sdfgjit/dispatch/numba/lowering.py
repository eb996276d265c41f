"""The code that Numba emits for a call: fill a frame and try the routes; else take the GIL and ask Python."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.np.arrayobj import populate_array

from sdfgjit.cpu import abi, runtime
from sdfgjit.dispatch.numba.callee import Callee
from sdfgjit.dispatch.numba.exceptions import Held
from sdfgjit.dispatch.numba.forms import (
    ARRAY_HEAD_WORDS,
    Form,
    Leaf,
    flattened,
    is_group,
    leaves,
    placed,
    type_of_form,
    words,
)
from sdfgjit.dispatch.numba.routes import Outcome

_WORD = ir.IntType(64)
_ROUTE = ir.FunctionType(_WORD, [_WORD.as_pointer()] * 2)
# `manage_memory(data, destructor)` and its place in Numba's public table of functions, `NRT_api_functions`.
_MANAGE_MEMORY, _MANAGE_MEMORY_SLOT = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t] * 2), 2
_RELEASE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
# The objects whose addresses are in Numba's code.
_pinned: list[object] = []


def _raise_held() -> None:
    raise Held


class CallSite:
    """Emits one call of a `Callee` with Numba's builder."""

    def __init__(self, callee: Callee, context: Any, builder: Any, values: Sequence[Any]) -> None:
        self._callee, self._context, self._builder = callee, context, builder
        unpack = partial(cgutils.unpack_tuple, builder)
        arguments = zip(callee.arguments, values, strict=True)
        flat = [value for form, argument in arguments for value in flattened(form, argument, unpack)]
        # Each leaf of the arguments, with its value in Numba's code.
        self._given = list(zip(leaves(callee.arguments), flat, strict=True))
        self._result_type = type_of_form(callee.result)

    def emit(self) -> Any:
        """Emit the call, and return its result as a new reference."""
        context, builder = self._context, self._builder
        result = cgutils.alloca_once_value(builder, context.get_constant_null(self._result_type))
        outcome = cgutils.alloca_once_value(builder, _WORD(Outcome.NEEDS_PYTHON.value))
        first = builder.bitcast(self._address(ctypes.addressof(self._callee.first)), _ROUTE.as_pointer().as_pointer())
        route = builder.load_atomic(first, "acquire", 8)
        results = self._frame(self._callee.result)
        with builder.if_then(cgutils.is_not_null(builder, route), likely=True):
            builder.store(builder.call(route, [self._filled_frame(), results]), outcome)
        with builder.if_then(self._is(outcome, Outcome.DONE), likely=True):
            builder.store(self._built(self._callee.result, self._read_frame(results)), result)
        with builder.if_then(self._is(outcome, Outcome.NEEDS_PYTHON), likely=False):
            self._call_python(outcome, result)
        with builder.if_then(self._is(outcome, Outcome.RAISED), likely=False):
            # Only an exception that comes out of a call unwinds properly inside a `try`.
            context.compile_internal(builder, _raise_held, types.none(), [])
        return imputils.impl_ret_new_ref(context, builder, self._result_type, builder.load(result))

    def add_const(self, constant: object) -> object:
        """Keep an object alive for Numba's boxing code.

        With `read_const`, this stands in for Numba's environment, which a parallel loop's body lacks.
        """
        _pinned.append(constant)
        return constant

    def read_const(self, constant: object) -> Any:
        return self._address(id(constant))

    def _call_python(self, outcome: Any, result: Any) -> None:
        """Emit the slow path: take the GIL, box the arguments, and unbox the result into `result`."""
        context, builder = self._context, self._builder
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        given, is_boxed = python.tuple_new(len(self._given)), cgutils.true_bit
        for position, (leaf, value) in enumerate(self._given):
            context.nrt.incref(builder, type_of_form(leaf), value)  # Boxing consumes a reference.
            boxed = python.from_native_value(type_of_form(leaf), value, self)
            python.tuple_setitem(given, position, boxed)
            is_boxed = builder.and_(is_boxed, cgutils.is_not_null(builder, boxed))
        builder.store(_WORD(Outcome.RAISED.value), outcome)
        with builder.if_then(is_boxed):
            answer = python.call_function_objargs(self.read_const(self.add_const(self._callee.call_in_python)), [given])
            has_result = builder.icmp_unsigned("!=", answer, python.borrow_none())
            with builder.if_then(builder.and_(cgutils.is_not_null(builder, answer), has_result)):
                native = python.to_native_value(self._result_type, python.tuple_getitem(answer, 0))
                with builder.if_then(builder.not_(native.is_error)):
                    builder.store(native.value, result)
                    builder.store(_WORD(Outcome.DONE.value), outcome)
            python.decref(answer)
        python.decref(given)
        python.err_clear()
        python.gil_release(gil)

    def _filled_frame(self) -> Any:
        """Return a frame that holds the arguments."""
        context, builder = self._context, self._builder
        frame = self._frame(self._callee.arguments)
        for (leaf, start), (_, value) in zip(placed(self._callee.arguments), self._given, strict=True):
            kind = type_of_form(leaf)
            if leaf.rank is None:
                context.pack_value(builder, kind, value, self._place(frame, start, kind), align=8)
            else:
                array = context.make_array(kind)(context, builder, value)
                axes = [*cgutils.unpack_tuple(builder, array.shape), *cgutils.unpack_tuple(builder, array.strides)]
                for k, word in enumerate([builder.ptrtoint(array.data, _WORD), *axes], 1):  # It has no owner.
                    builder.store(word, self._place(frame, start + 8 * k))
        return frame

    def _read_frame(self, frame: Any) -> Iterator[Any]:
        """Yield Numba's value for each leaf in the frame of the results."""
        context, builder = self._context, self._builder
        buffers: list[tuple[Any, Any]] = []
        for leaf, start in placed(self._callee.result):
            kind = type_of_form(leaf)
            if leaf.rank is None:
                yield context.unpack_value(builder, kind, self._place(frame, start, kind), align=8)
            else:
                fields = [builder.load(self._place(frame, start + 8 * k)) for k in range(words(leaf))]
                (owner, address), axes = fields[:ARRAY_HEAD_WORDS], fields[ARRAY_HEAD_WORDS:]
                array = context.make_array(kind)(context, builder)
                meminfo, parent = self._keeper(owner, buffers)
                buffers.append((owner, meminfo))
                data, itemsize = builder.inttoptr(address, array.data.type), np.dtype(leaf.dtype).itemsize
                populate_array(array, data, axes[: leaf.rank], axes[leaf.rank :], itemsize, meminfo, parent)
                yield array._getvalue()

    def _keeper(self, owner: Any, earlier: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
        """Return a new reference to what keeps the owner's memory alive for Numba, and the Python array behind it.

        `earlier` has the owner and that reference for each result before this one.
        """
        context, builder = self._context, self._builder
        meminfo = parent = cgutils.get_null_value(cgutils.voidptr_t)
        for number, (leaf, value) in enumerate(self._given, 1):
            if leaf.rank is not None:
                array = context.make_array(type_of_form(leaf))(context, builder, value)
                is_owner = builder.icmp_unsigned("==", owner, _WORD(number))
                meminfo = builder.select(is_owner, array.meminfo, meminfo)
                parent = builder.select(is_owner, array.parent, parent)
        # Our counts are not atomic, so results in one buffer share one reference to it.
        for other, shared in earlier:
            meminfo = builder.select(builder.icmp_unsigned("==", owner, other), shared, meminfo)
        context.nrt.incref(builder, types.MemInfoPointer(types.voidptr), meminfo)
        slot = cgutils.alloca_once_value(builder, meminfo)
        buffer = builder.inttoptr(owner, cgutils.voidptr_t)
        release = self._address(runtime.symbols()["sdfgjit_release"])
        with (
            builder.if_then(builder.icmp_unsigned(">=", owner, _WORD(abi.FIRST_BUFFER))),
            builder.if_else(cgutils.is_null(builder, meminfo)) as (is_new, is_shared),
        ):
            with is_new:
                table = builder.bitcast(context.nrt.get_nrt_api(builder), _MANAGE_MEMORY.as_pointer().as_pointer())
                manage = builder.load(builder.gep(table, [_WORD(_MANAGE_MEMORY_SLOT)]))
                builder.store(builder.call(manage, [buffer, release]), slot)
            with is_shared:
                builder.call(builder.bitcast(release, _RELEASE.as_pointer()), [buffer])
        return builder.load(slot), parent

    def _built(self, form: Form, values: Iterator[Any]) -> Any:
        """Return Numba's value of a form, given those of its leaves."""
        if is_group(form):
            return self._context.make_tuple(self._builder, type_of_form(form), [self._built(f, values) for f in form])
        return next(values) if isinstance(form, Leaf) else self._context.get_dummy_value()

    def _frame(self, form: Form) -> Any:
        return cgutils.alloca_once(self._builder, _WORD, size=1 + sum(map(words, leaves(form))))

    def _place(self, frame: Any, offset: int, kind: Any = types.int64) -> Any:
        """Return a pointer to a value of Numba's type `kind`, at a byte offset in a frame."""
        word = self._builder.gep(frame, [_WORD(offset // 8)])
        return self._builder.bitcast(word, self._context.get_data_type(kind).as_pointer())

    def _is(self, outcome: Any, expected: Outcome) -> Any:
        return self._builder.icmp_unsigned("==", self._builder.load(outcome), _WORD(expected.value))

    def _address(self, address: int) -> Any:
        """Return an address as a pointer. Numba then knows that it cannot cache the caller."""
        return self._context.add_dynamic_addr(self._builder, address, "sdfgjit")
