"""Arrays that are larger than memory, as `.npy` files."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike


def create_array(path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> np.memmap:
    array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    # Claim the space now: on a full disk, a write to a mapped page kills the process without a word.
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            except OSError as error:
                raise OSError(error.errno, f"{error.strerror}: {array.nbytes:,} bytes are needed", str(path)) from None
    return array
