"""Matches the arguments of a call to a function's parameters."""

import inspect
from functools import cached_property
from types import FunctionType
from typing import Any


class Binder:
    """Gives the value of each of a function's parameters in a call.

    Python does the matching, through a function with the same parameters: `inspect` takes far longer.
    """

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        code = self.code = function.__code__
        self._variadic = [bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)]
        self.names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + sum(self._variadic)]
        self.is_variadic = any(self._variadic)
        self._arity = code.co_argcount if len(self.names) == code.co_argcount else None

    @cached_property
    def _collect(self) -> Any:
        """A function with the same parameters, which returns their values as a tuple."""
        code, (has_rest, has_keywords) = self.code, self._variadic
        named = code.co_argcount + code.co_kwonlyargcount
        listed = list(self.names[: code.co_argcount])
        if code.co_posonlyargcount:
            listed.insert(code.co_posonlyargcount, "/")
        if has_rest or code.co_kwonlyargcount:
            listed += [f"*{self.names[named]}" if has_rest else "*", *self.names[code.co_argcount : named]]
        if has_keywords:
            listed.append(f"**{self.names[-1]}")
        returned = "".join(f"{name}, " for name in self.names)
        return eval(f"lambda {', '.join(listed)}: ({returned})", {})

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Return a value for each of `names`. A call that does not fit raises TypeError."""
        if len(args) == self._arity and not kwargs:
            return args
        collect = self._collect
        collect.__defaults__, collect.__kwdefaults__ = self._function.__defaults__, self._function.__kwdefaults__
        collect.__qualname__ = self._function.__qualname__
        values: tuple[Any, ...] = collect(*args, **kwargs)
        return values
