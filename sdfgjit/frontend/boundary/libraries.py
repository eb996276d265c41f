"""SHIM"""

from sdfgjit.frontend.introspection.libraries import is_library as is_library  # SHIM
