"""A team's memory, as files in its repository."""
