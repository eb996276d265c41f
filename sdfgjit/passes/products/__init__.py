"""Passes that find, combine and expand matrix products."""
