"""`python -m kalah_agents` is the `kalah` command."""

import sys

from kalah_agents.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
