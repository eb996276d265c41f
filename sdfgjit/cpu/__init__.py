"""The CPU target: LLVM lowering and the native runtime."""
