"""Runs over seeds: what sweeps and benchmarks share."""
