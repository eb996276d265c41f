"""The code for the shortcuts of `ir.objects`: it works on Python's real objects, and holds the GIL meanwhile."""
