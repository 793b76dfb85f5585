"""A small game as arrays: exact values, best responses and exploitability."""
