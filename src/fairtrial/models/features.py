"""A frozen network's outputs. They are computed once, and shared by every arm, seed, split and trial."""

import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fairtrial.storage.arrays import create_array
from fairtrial.storage.digests import code_digest, digest
from fairtrial.storage.store import Store
from fairtrial.training.devices import out_of_memory

BATCH = 32
Encode = Callable[[np.ndarray], torch.Tensor]  # rows -> (rows, ...)


def features_key(inputs: Any, encoder: Any, code: ModuleType) -> str:
    """Features depend on these alone: a digest of the pixels or texts, the encoder's settings, and its module."""
    return digest(inputs, encoder, code_digest(Path(str(code.__file__))), code_digest(Path(__file__)))


def frozen_features(key: str, count: int, encode: Encode) -> np.ndarray:
    """The outputs for rows 0 to `count`, memory-mapped."""

    @torch.no_grad()
    def write(draft: Path) -> None:
        array, started = None, time.perf_counter()
        quiet = count <= BATCH
        for start in tqdm(range(0, count, BATCH), "frozen features", unit="batch", mininterval=5, disable=quiet):
            rows = np.arange(start, min(start + BATCH, count))
            with out_of_memory("lower the `image_size` of the frozen encoder, or choose a smaller one"):
                values = encode(rows).cpu().numpy()
            if array is None:
                array = create_array(draft / "values.npy", values.dtype, (count, *values.shape[1:]))
            array[rows] = values
        (draft / "seconds").write_text(str(time.perf_counter() - started))

    return np.load(Store("activations").once(key, write) / "values.npy", mmap_mode="r")


def seconds_per_case(features: np.ndarray) -> float:
    """What these `frozen_features` cost when they were computed."""
    assert isinstance(features, np.memmap) and features.filename
    return float(Path(features.filename).with_name("seconds").read_text()) / len(features)
