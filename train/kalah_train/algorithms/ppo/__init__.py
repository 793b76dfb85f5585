"""MaskablePPO against fixed opponents or its own past."""
