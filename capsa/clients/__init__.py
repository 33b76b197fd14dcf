"""Register Capsa with an agent's client, and check what is registered."""
