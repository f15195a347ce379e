"""Groups from a number. A value that equals a cut point belongs to the group above it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


def bin_codes(values: np.ndarray, cuts: Sequence[float]) -> np.ndarray:
    """Each value's group, from 0 to `len(cuts)`. A missing value gets the next number."""
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, side="right"))


def bin_names(cuts: Sequence[float]) -> list[str]:
    """Such as `<40`, `40 to <60` and `>=60`."""
    return [f"<{cuts[0]:g}", *(f"{low:g} to <{high:g}" for low, high in pairwise(cuts)), f">={cuts[-1]:g}"]


def middle_cut(values: np.ndarray) -> float:
    """A cut point near the median. It lies above the smallest value, or a column of mostly zeros would be one group."""
    cut = max(np.median(values), values[values > values.min()].min(initial=values.max()))
    return float(f"{cut:.4g}")
