"""Read a note as items, each with all that governs it. Nothing here opens a file or a store."""
