"""Trained networks: their input, their file format, and playing with them. No torch is needed."""
