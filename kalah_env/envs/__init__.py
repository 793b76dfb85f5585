"""The environments: PettingZoo, Gymnasium, Stable-Baselines3, and NumPy and torch batches."""
