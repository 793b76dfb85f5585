"""One recipe over many seeds and settings."""
