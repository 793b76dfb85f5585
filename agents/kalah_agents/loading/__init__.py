"""Whatever names or is a policy, as an `Agent`: agent strings, files and users' own objects."""
