"""How the time of every operation grows with the store."""
