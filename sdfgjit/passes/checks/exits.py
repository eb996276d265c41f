"""The former place of `sdfgjit.passes.primitives.exits`."""

from sdfgjit.passes.primitives.exits import is_fallback

__all__ = ["is_fallback"]
