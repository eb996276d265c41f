"""Passes that move run-time checks out of a loop's way."""
