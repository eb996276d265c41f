"""Operations that compiled code does on Python's objects itself, and what they rely on in the interpreter's memory."""
