"""Progress bars. They are defined in `kalah_env`, which shows one while it compiles."""

from kalah_env.progress import progress_bar

__all__ = ["progress_bar"]
