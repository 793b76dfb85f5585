"""Progress bars that appear only once work turns out to be long."""

from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: float | None, show: bool = True, **options: Any) -> Any:
    return tqdm(
        desc=label, total=total, disable=not show, delay=1, leave=False, mininterval=0.5, **options
    )
