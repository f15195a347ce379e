"""A finished piece of training, and its entry in the store."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from fairtrial.storage.arrays import save_arrays
from fairtrial.storage.digests import digest
from fairtrial.storage.store import Store
from fairtrial.training import resume
from fairtrial.training.log import SCHEMAS, Log

Tensors = dict[str, np.ndarray]  # a model's weights by name


@dataclass
class Result:
    scores: np.ndarray  # (scored rows, classes) float64 probabilities
    log: Log = field(default_factory=Log)
    predictions: np.ndarray | None = None  # class indices, where they are not the top score
    epoch_scores: np.ndarray | None = None  # (epochs, scored rows, classes)
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # trained tensors only
    about: dict[str, Any] = field(default_factory=dict)  # JSON values needed to rebuild the model
    made_with: dict[str, str] = field(default_factory=dict)  # library versions and device

    def write(self, folder: Path, *, weights: bool) -> None:
        arrays = {"scores": self.scores, "predictions": self.predictions, "epoch_scores": self.epoch_scores}
        save_arrays({name: array for name, array in arrays.items() if array is not None}, folder / "scores.safetensors")
        if weights:
            save_arrays(self.weights, folder / "weights.safetensors")
        for name, table in self.log.tables().items():
            table.to_parquet(folder / f"{name}.parquet")
        (folder / "result.json").write_text(json.dumps({"about": self.about, "made_with": self.made_with}))

    @classmethod
    def read(cls, folder: Path, *, weights: bool) -> "Result":
        return cls(
            **load_file(folder / "scores.safetensors"),  # type: ignore[arg-type]
            **json.loads((folder / "result.json").read_bytes()),
            log=Log.from_tables({name: pd.read_parquet(folder / f"{name}.parquet") for name in SCHEMAS}),
            weights=load_file(folder / "weights.safetensors") if weights else {},
        )


def find(key: str, *, weights: bool) -> Path | None:
    """The entry of `key`. One with weights serves both kinds of request, so scores always match kept weights."""
    store = Store("runs")
    return store.find(digest(key, "weights")) or (None if weights else store.find(key))


def stored(key: str, compute: Callable[[], Result], *, weights: bool) -> Result:
    """The result of `key`, computed if it is missing. It is always read back, so a resumed job gets the same bits."""
    name = digest(key, "weights") if weights else key

    def write(draft: Path) -> None:
        with resume.within(name):
            compute().write(draft, weights=weights)

    entry = find(key, weights=weights) or Store("runs").once(name, write)
    return Result.read(entry, weights=weights)
