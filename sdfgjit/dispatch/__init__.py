"""The decorator, its specializations, and the fallback to Python."""
