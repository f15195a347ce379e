"""What a process shows while it works."""

import io
import multiprocessing
import sys
from typing import Any


def tolerate_console() -> None:
    """A console may lack the letters of a user's names."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def inner_bar(title: str, total: int, unit: str) -> Any:
    """A bar for the work within a run. Workers show none, as they would draw over each other."""
    from tqdm import tqdm

    return tqdm(desc=title, total=total, unit=unit, leave=False, disable=bool(multiprocessing.parent_process()) or None)
