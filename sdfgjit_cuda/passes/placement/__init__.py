"""Passes that decide what the host runs and what the device does, and that move data between the two."""
