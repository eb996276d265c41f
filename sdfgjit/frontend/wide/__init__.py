"""Python integers beyond 64 bits, held in a few machine words whose number follows from their bounds."""
