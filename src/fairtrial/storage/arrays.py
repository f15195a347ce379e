"""Arrays as files: `.npy` for one that is larger than memory, and safetensors for several."""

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


def save_arrays(arrays: dict[str, np.ndarray], path: Path, metadata: dict[str, str] | None = None) -> None:
    from safetensors import SafetensorError  # the light install has none
    from safetensors.numpy import save_file

    # safetensors writes an array's memory as it lies, whatever its strides.
    try:
        save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, path, metadata)
    except SafetensorError as error:
        raise OSError(f"cannot write {path}: {error}") from None
