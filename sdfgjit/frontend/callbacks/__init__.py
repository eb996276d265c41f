"""Running in Python what cannot be lowered, from compiled code and in program order."""
