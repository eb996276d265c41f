"""The type that Numba gives a jitted function."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.core.typing import signature
from numba.extending import NativeValue, box, models, register_model, typeof_impl, unbox

from sdfgjit.dispatch.function import JitFunction
from sdfgjit.dispatch.numba.callee import Callee
from sdfgjit.dispatch.numba.forms import form_of_type, type_of_form
from sdfgjit.dispatch.numba.lowering import CallSite


class JitFunctionType(types.Callable, types.Dummy):  # type: ignore[misc]
    """Each function has a type of its own, so a value of it carries nothing."""

    def __init__(self, function: JitFunction[..., Any]) -> None:
        self.function = function
        super().__init__(f"sdfgjit({function.py_func.__qualname__} at {id(function):#x})")

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        kws = dict(kws)
        forms = tuple(map(form_of_type, [*args, *kws.values()]))
        kinds = tuple(map(type_of_form, forms))
        key = (self.function, kinds, tuple(kws))
        if key not in _callees:
            callee = _callees[key] = Callee(self.function, forms, tuple(kws))

            def lower(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
                return CallSite(callee, context, builder, values).emit()

            cpu_target.target_context.insert_func_defn([(lower, callee, kinds)])
        # These names only tell Numba in which order to pass the keywords.
        parameters = [inspect.Parameter(f"_sdfgjit{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(len(args))]
        parameters += [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in kws]
        return signature(type_of_form(_callees[key].result), *kinds).replace(pysig=inspect.Signature(parameters))

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> Callee:
        keywords = (name for name, each in sig.pysig.parameters.items() if each.kind is not each.POSITIONAL_ONLY)
        return _callees[self.function, tuple(sig.args), tuple(keywords)]


# Numba's code holds addresses in these, and is never unloaded.
_callees: dict[object, Callee] = {}


def _unbox(kind: JitFunctionType, value: Any, c: Any) -> Any:
    return NativeValue(c.context.get_dummy_value())


def _box(kind: JitFunctionType, value: Any, c: Any) -> Any:
    function = c.env_manager.read_const(c.env_manager.add_const(kind.function))
    c.pyapi.incref(function)
    return function


typeof_impl.register(JitFunction)(lambda function, _: JitFunctionType(function))
register_model(JitFunctionType)(models.OpaqueModel)
unbox(JitFunctionType)(_unbox)
box(JitFunctionType)(_box)
