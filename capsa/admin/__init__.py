"""Safekeeping: forget records, back up and restore the store, and check its health."""
