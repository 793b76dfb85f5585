"""Games between two agents, matches, and the minimax ladder."""
