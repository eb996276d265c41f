"""Passes that remove or straighten what the tracer has left."""
