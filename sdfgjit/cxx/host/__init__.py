"""Runs the C++ of other devices on the host, for their emulators."""
