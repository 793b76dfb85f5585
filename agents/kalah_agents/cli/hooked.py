"""The commands that `kalah_train` provides."""

from kalah_env.hooks import load_hook

train = load_hook("train")
sweep = load_hook("sweep")
