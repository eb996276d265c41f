from sdfgjit.ops.definition import LibraryNode as LibraryNode  # TRANSITION
from sdfgjit.ops.definition import choose_expansion as choose_expansion
