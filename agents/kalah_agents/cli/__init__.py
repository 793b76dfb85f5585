"""The `kalah` command."""
