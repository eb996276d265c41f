"""SHIM"""

from sdfgjit.frontend.core.scalars import from_number as from_number  # SHIM
