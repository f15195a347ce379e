"""A frozen network's outputs. Each input passes it once, for every arm, seed, split, cohort and trial."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fairtrial.storage.code import code_digest, minor_versions
from fairtrial.storage.digests import digest
from fairtrial.storage.feature_files import FeatureFile, Features
from fairtrial.training.devices import device, out_of_memory
from fairtrial.training.threads import on_all_cores

Encode = Callable[[Any, np.ndarray], torch.Tensor]  # (network, rows) -> (rows, ...)


def features_key(encoder: Any, module: str) -> str:
    """Besides its input, a feature depends on these alone: the encoder's settings, and the module that runs it."""
    return digest(encoder, code_digest(Path(module)), code_digest(Path(__file__)), minor_versions())


def batch_size(image_size: int) -> int:
    """On a CPU, a batch of small images costs about as much as one large image, which gains nothing from company."""
    if device().type != "cpu" or image_size < 64:
        return 32
    return 8 if image_size < 160 else 1


def in_batches(
    network: torch.nn.Module, encode: Encode, rows: np.ndarray, batch: int
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each batch's rows, outputs and seconds.

    The last bits of an output depend on the size of its batch, and not on its neighbours. So a short one is filled up.
    """

    def timed(own: torch.nn.Module, part: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        started = time.perf_counter()
        with out_of_memory("lower the `image_size` of the frozen encoder, or choose a smaller one"):
            values = encode(own, np.resize(part, batch))[: len(part)].cpu().numpy()
        return part, values, time.perf_counter() - started

    return on_all_cores(network, timed, np.split(rows, range(batch, len(rows), batch)))


def frozen_features(
    key: str, inputs: Sequence[str], load: Callable[[], torch.nn.Module], encode: Encode, batch: int
) -> Features:
    """`inputs` has a hash for each row. The network is not loaded unless the store lacks one of them."""
    file = FeatureFile(key)
    if file.missing(inputs):
        with file.writing():  # another worker may have been at it
            if rows := list(file.missing(inputs).values()):
                print(f"frozen features: {len(set(inputs)) - len(rows)} stored, {len(rows)} to compute", flush=True)
                network = load()
                with tqdm(total=len(rows), unit="input", mininterval=5, delay=5) as bar:
                    for part, values, seconds in in_batches(network, encode, np.array(rows), batch):
                        file.add([inputs[row] for row in part], values, seconds / len(part))
                        bar.update(len(part))
    return file.read(inputs)
