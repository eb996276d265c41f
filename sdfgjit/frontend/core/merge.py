"""SHIM"""

from sdfgjit.frontend.core.values import alternatives as alternatives  # SHIM
