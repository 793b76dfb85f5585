"""Players that look ahead: the minimax ladder, timed search, UCT and network-guided search."""
