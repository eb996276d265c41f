"""SHIM"""

from sdfgjit.frontend.core.integers import is_wide as is_wide  # SHIM
from sdfgjit.frontend.core.integers import words_of as words_of  # SHIM
