"""`Agent`, and everything that chooses a move: baselines, searches, tables and networks."""
