"""Fixed tasks, their shipped baselines, and running a trainer beside them."""
