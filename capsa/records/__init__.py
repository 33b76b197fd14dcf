"""The kinds of record that a store holds."""
