"""What is read from a text without a model: terms, passages, dates and its language."""
