"""Passes that decide which buffers exist, and for how long."""
