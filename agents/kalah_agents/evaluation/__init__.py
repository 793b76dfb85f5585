"""Measuring agents: matches, exact grading, exploits and game analysis."""
