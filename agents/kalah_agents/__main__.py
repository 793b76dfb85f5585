"""`python -m kalah_agents` starts the `kalah` command."""

import runpy

if __name__ == "__main__":
    runpy.run_module("kalah_cli", run_name="__main__")
