"""A scope's documents as the store indexes them, and as a process holds them for searching."""
