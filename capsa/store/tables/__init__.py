"""The queries that both databases share, one module for each group of tables."""
