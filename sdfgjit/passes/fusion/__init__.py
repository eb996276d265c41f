"""Passes that merge maps, so that temporaries shrink or disappear."""
