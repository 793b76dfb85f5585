"""Exact values. A position's *share* is how many of the seeds still in pits its mover collects."""
