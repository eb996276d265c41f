"""Passes that share maps among threads."""
