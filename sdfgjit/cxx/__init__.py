"""C++ text for scalar expressions, shared by the targets that generate C++."""
