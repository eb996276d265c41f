"""Traces the call of a class, whose instance is taken apart.

An operator makes all its results at one site, and few of them may be kept by Python. So the hint for a real object goes
by the whole chain of calls. In a loop, such an object still has its `__init__` traced, and is then built from its
fields. If that fails too, or if many chains need it, the site becomes a callback.
"""

import ast
from collections.abc import Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any, cast

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import CallSite
from sdfgjit.frontend.core.retracing import RetraceHint, Treatment
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.instances import lookup, protocols
from sdfgjit.frontend.instances.instance import Instance
from sdfgjit.frontend.introspection.libraries import package_of
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.syntax.liveness import own_nodes

_MOST_CHAINS = 12


def hint_for_real(site: CallSite) -> RetraceHint:
    """The hint that makes a Python object of the instance which this call makes, by the present chain of calls."""
    outer = (each.caller for each in site.frame.callers if each.caller)
    return Treatment.OBJECT, tuple(frame.site(node) for frame, node in (site, *outer))


def creation(
    inputs: Inputs, kind: type, arguments: Sequence[Value], keywords: Mapping[str, Value], site: CallSite
) -> Instance | v.Partial:
    """The new instance; or if it has an `__init__`, a callable without parameters that runs that and gives it."""
    b, place, retrace_hint = inputs.b, site.frame.site(site.node), hint_for_real(site)
    chains = (subject for treatment, subject in b.retrace_hints if treatment is Treatment.OBJECT)
    if retrace_hint in b.retrace_hints or sum(type(x) is tuple and x[:1] == (place,) for x in chains) >= _MOST_CHAINS:
        retrace_hint = Treatment.CALLBACK, place
    instance = Instance(inputs, kind, place, retrace_hint)
    if kind is SimpleNamespace and not arguments:
        for name, value in keywords.items():
            instance.store(name, value)
        return instance
    if not lookup.is_users_class(kind, package_of(site.frame.function.value)):
        instance.make_real()
    for name in lookup.LIFE_HOOKS:
        lookup.guard_unchanged(inputs, kind, name)
    initializer = lookup.inherited(kind, "__init__")
    if initializer is object.__init__ and not (arguments or keywords):
        lookup.guard_unchanged(inputs, kind, "__init__")
        return instance
    method = lookup.bound_member(inputs, instance, kind, "__init__")
    if not isinstance(method, v.Method) or not _returns_nothing(initializer):
        instance.make_real()
    initialize = v.Partial(method, tuple(arguments), keywords, b.timestamp())
    protocol = inputs.function(cast(FunctionType, protocols.initialized))
    return v.Partial(protocol, (instance, initialize), {}, b.timestamp())


def _returns_nothing(function: Any) -> bool:
    """Whether a function is certain to give None, as an `__init__` has to."""
    if type(function) is not FunctionType or lookup.is_generated(function):
        return lookup.is_generated(function)
    body = definition_of(function).body
    return isinstance(body, list) and not any(isinstance(x, ast.Return) and x.value for x in own_nodes(*body))
