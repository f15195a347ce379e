"""Write a cohort's arrays row by row. Through a mapping, their pages would count as this process's memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fairtrial.storage.arrays import create_array


@contextmanager
def appending(path: Path, dtype: type, largest: tuple[int, ...]) -> Iterator[Callable[[np.ndarray], object]]:
    """Gives a function that adds a row. The file ends up with as many as were added."""
    start = create_array(path, dtype, largest).offset
    with path.open("r+b") as file:
        file.seek(start)
        yield lambda row: file.write(row.tobytes())
        count = (file.tell() - start) // (math.prod(largest[1:]) * np.dtype(dtype).itemsize)
        file.truncate()
        file.seek(0)
        # NumPy pads the header so that the first dimension can be rewritten in place.
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (count, *largest[1:])}
        np.lib.format.write_array_header_1_0(file, header)
        assert file.tell() == start


def keep_rows(path: Path, kept: np.ndarray) -> None:
    """`kept` is a mask of the array's rows."""
    whole, part = np.load(path, mmap_mode="r"), path.with_suffix(".part")
    with appending(part, whole.dtype.type, (int(kept.sum()), *whole.shape[1:])) as add:
        for row in np.flatnonzero(kept):
            add(whole[row])
    part.replace(path)
