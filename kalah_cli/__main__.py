"""`python -m kalah_cli` is the `kalah` command."""

import sys

from kalah_cli.app import main

if __name__ == "__main__":
    sys.exit(main())
