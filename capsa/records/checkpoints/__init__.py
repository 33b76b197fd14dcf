"""Checkpoints: where a piece of work stands."""
