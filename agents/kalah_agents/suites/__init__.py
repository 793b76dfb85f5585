"""Solved positions: suites to grade on, and data sets to learn from."""
