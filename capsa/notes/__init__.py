"""The notes in a repository: which files they are, and what they say."""
