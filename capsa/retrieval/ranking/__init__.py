"""From a query and an index to hits: candidates, then signals, then the scorer."""
