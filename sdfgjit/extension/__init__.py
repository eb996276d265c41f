"""Teaching the compiler new operations: replacements for functions, and library nodes."""
