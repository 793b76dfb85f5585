"""PPO over both seats of the two-agent game."""
