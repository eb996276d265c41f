"""The type that Numba gives a jitted function."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.core.typing import signature
from numba.extending import NativeValue, box, models, overload, register_model, typeof_impl, unbox

from sdfgjit.dispatch.numba.callee import Callee
from sdfgjit.dispatch.numba.forms import form_of_type, type_of_form
from sdfgjit.dispatch.numba.lowering import CallSite
from sdfgjit.frontend.numba.forms import has_records, is_list, leaves
from sdfgjit.frontend.numba.functions import NumbaFunction
from sdfgjit.frontend.numba.in_numba import is_compiling_for_us
from sdfgjit.markers import Jitted, prange


class JitFunctionType(types.Callable, types.Dummy):  # type: ignore[misc]
    """Numba's type for one jitted function. Each has a type of its own, so a value of it carries nothing."""

    def __init__(self, function: Jitted) -> None:
        self.function = function
        super().__init__(f"sdfgjit({function.py_func.__qualname__} at {id(function):#x})")

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        """Return the signature of a call, and register the code that Numba is to emit for it."""
        meaning, kws = self.function.numba_function, dict(kws)
        if meaning and not _gains_from_our_code(meaning, args, kws) and meaning.is_typed(args, kws):
            found = types.Dispatcher(meaning.dispatcher).get_call_type(context, args, kws)
            _compiled_by_numba.add((self.function, found.args))
            return found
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

    def get_impl_key(self, sig: Any) -> Any:
        """Return the key under which `get_call_type` has registered the code for a signature."""
        if (self.function, sig.args) in _compiled_by_numba and "_sdfgjit0" not in sig.pysig.parameters:
            return self.function.numba_function.dispatcher.get_overload(sig.args)
        keywords = (name for name, each in sig.pysig.parameters.items() if each.kind is not each.POSITIONAL_ONLY)
        return _callees[self.function, tuple(sig.args), tuple(keywords)]


# Numba's code holds addresses in these, and is never unloaded.
_callees: dict[object, Callee] = {}
_compiled_by_numba: set[object] = set()


def _gains_from_our_code(meaning: NumbaFunction, args: Sequence[Any], kws: Mapping[str, Any]) -> bool:
    """Return whether a function with Numba's meaning is better compiled by us than by Numba.

    It is if it works on arrays, and a call through Python keeps its result's type. A caller of our own that is
    left to Numba must be as fast as under Numba, which may inline its helpers.
    """
    given = *args, *kws.values()
    if is_compiling_for_us() or any(map(is_list, given)) or not any(isinstance(each, types.Array) for each in given):
        return False
    if (found := meaning.translation(args, kws)) is None or found.from_python is not found.function:
        return False
    if any(map(has_records, leaves(found.result))):
        return False
    members = found.result if isinstance(found.result, types.BaseTuple) else [found.result]
    return all(isinstance(each, (types.Array, types.Number, types.Boolean, types.NoneType)) for each in members)


@unbox(JitFunctionType)  # type: ignore[untyped-decorator]
def _unbox(kind: JitFunctionType, value: Any, c: Any) -> Any:
    return NativeValue(c.context.get_dummy_value())


@box(JitFunctionType)  # type: ignore[untyped-decorator]
def _box(kind: JitFunctionType, value: Any, c: Any) -> Any:
    function = c.env_manager.read_const(c.env_manager.add_const(kind.function))
    c.pyapi.incref(function)
    return function


overload(prange)(lambda *bounds: lambda *bounds: range(*bounds))  # For what only Numba compiles, such as a jitclass.
typeof_impl.register(Jitted)(lambda function, _: JitFunctionType(function))
register_model(JitFunctionType)(models.OpaqueModel)
