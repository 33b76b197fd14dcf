"""The commands. Each parses its options, calls `Memory` and prints the answer."""
