"""Lets code that Numba compiles call a jitted function natively. Only Numba makes us load these modules."""


def init() -> None:
    """Register the type of jitted functions with Numba. This is the `numba_extensions` entry point."""
    import sdfgjit.dispatch.numba.function_type  # noqa: F401  (It registers itself.)
