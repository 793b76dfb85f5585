"""`python -m kalah_train ppo ...` is `kalah train ppo ...`."""

import sys

from kalah_agents.cli.app import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
