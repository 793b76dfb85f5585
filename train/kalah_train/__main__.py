"""`python -m kalah_train ppo ...` starts `kalah train ppo ...`."""

import runpy
import sys

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    runpy.run_module("kalah_cli", run_name="__main__")
