"""Keeps on disk what isl has answered during the traces of a function."""

import marshal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType

from sdfgjit.analysis.answers import Answers, recording
from sdfgjit.dispatch.cache.shelf import VersionedShelf
from sdfgjit.passes.debugging import bypasses_cache

# An entry keeps this many answers that the latest trace has not used, for the function's other specializations.
_MOST_UNUSED = 1024


@contextmanager
def saved_answers(function: FunctionType, uses_cache: bool) -> Iterator[None]:
    """A block that traces the function with the answers of earlier processes, and saves the new ones."""
    if not uses_cache or bypasses_cache():
        yield
        return
    # The key only has to gather questions that are likely to come together. It outlasts most edits.
    code, shelf = function.__code__, VersionedShelf()
    key = repr(("answers", code.co_qualname, code.co_names, code.co_varnames))

    def fetch() -> Answers:
        content = shelf.read(key)
        return marshal.loads(content) if content else {}

    with recording(fetch) as record:
        try:
            yield
        finally:  # A trace that is refused is made again in each process too.
            if record.used and not record.used.keys() <= record.earlier.keys():
                unused = [item for item in record.earlier.items() if item[0] not in record.used]
                shelf.write(key, marshal.dumps(dict(unused[-_MOST_UNUSED:]) | record.used))
