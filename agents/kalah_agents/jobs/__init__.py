"""Result folders and workers, for tournaments and sweeps alike."""
