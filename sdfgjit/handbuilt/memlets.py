"""Memlets as users write them."""

import ast
from typing import Any

from sdfgjit.errors import Fault
from sdfgjit.handbuilt.parsing import Subset, parse_short, subset_of_tree, to_subset
from sdfgjit.handbuilt.resolutions import resolution_text


class Memlet:
    """The data on an edge: `"A"`, `"A[i, 0:N:2]"`, or nothing, for an edge that only orders or joins two tasklets.

    wcr           How conflicting writes combine: the name of a ufunc, the ufunc, or a lambda or its source.
    identity      The value that a lambda leaves every other unchanged with.
    dynamic       The elements may move any number of times. An output is stored whenever the tasklet assigns it.
    other_subset  For a copy, the elements on the other side. By default they start at that container's first.
    """

    def __init__(
        self,
        text: str | None = None,
        *,
        wcr: Any = None,
        identity: complex | None = None,
        dynamic: bool = False,
        other_subset: str | None = None,
    ) -> None:
        self.data: str | None = None
        self.subset: Subset | None = None
        match None if text is None else parse_short(text):
            case ast.Name(id=name):
                self.data = name
            case ast.Subscript(value=ast.Name(id=name), slice=key):
                self.data, self.subset = name, subset_of_tree(key)
            case ast.expr():
                raise Fault(f"{text!r} is not a container or a part of one, such as 'A[i, 0:N]'")
        self.wcr = None if wcr is None else resolution_text(wcr)
        self.identity, self.dynamic = identity, dynamic
        self.other_subset = None if other_subset is None else to_subset(other_subset)

    def __repr__(self) -> str:
        subset = "" if self.subset is None else f"[{', '.join(map(str, self.subset)) or '()'}]"
        return f"Memlet({self.data + subset!r})" if self.data else "Memlet()"
