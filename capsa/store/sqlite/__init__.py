"""The store as one SQLite file, with FTS5 and sqlite-vec."""
