"""A finished piece of training, and its entry in the store."""

import json
import shutil
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from fairtrial.storage.arrays import save_arrays
from fairtrial.storage.digests import digest
from fairtrial.storage.store import Store
from fairtrial.training.log import Log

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

    def write(self, folder: Path, parts: list[str], *, weights: bool) -> None:
        arrays = {"scores": self.scores, "predictions": self.predictions, "epoch_scores": self.epoch_scores}
        save_arrays({name: array for name, array in arrays.items() if array is not None}, folder / "scores.safetensors")
        if weights:
            save_arrays(self.weights, folder / "weights.safetensors")
        record = {"about": self.about, "made_with": self.made_with, "log": self.log.rows, "parts": parts}
        (folder / "result.json").write_text(json.dumps(record))

    @classmethod
    def read(cls, folder: Path, *, weights: bool) -> "Result":
        record = json.loads((folder / "result.json").read_bytes())
        return cls(
            **load_file(folder / "scores.safetensors"),  # type: ignore[arg-type]
            log=Log({name: list(map(tuple, rows)) for name, rows in record["log"].items()}),
            weights=load_file(folder / "weights.safetensors") if weights else {},
            about=record["about"],
            made_with=record["made_with"],
        )


@dataclass(frozen=True)
class SavedModel:
    card: dict[str, Any]  # with the keys of its run's `about`
    weights: Tensors


# The keys of the stored work that the result in the making has used.
_PARTS: ContextVar[list[str] | None] = ContextVar("parts", default=None)


def entry_name(key: str, *, weights: bool) -> str:
    return digest(key, "weights") if weights else key


def find(key: str, *, weights: bool) -> Path | None:
    """The entry of `key`. One with weights serves both kinds of request, so scores always match kept weights."""
    store = Store("runs")
    return store.find(entry_name(key, weights=True)) or (None if weights else store.find(key))


def stored(key: str, compute: Callable[[], Result], *, weights: bool) -> Result:
    """The result of `key`, computed if it is missing. It is always read back, so a resumed job gets the same bits."""

    def write(draft: Path) -> None:
        parts: list[str] = []
        token = _PARTS.set(parts)
        try:
            compute().write(draft, parts, weights=weights)
        finally:
            _PARTS.reset(token)

    return load(key, weights=weights) or _read(
        key, Store("runs").once(entry_name(key, weights=weights), write), weights
    )


def load(key: str, *, weights: bool) -> Result | None:
    entry = find(key, weights=weights)
    return _read(key, entry, weights) if entry else None


def _read(key: str, entry: Path, weights: bool) -> Result:
    if (parts := _PARTS.get()) is not None:
        parts.append(key)
    return Result.read(entry, weights=weights)


def forget(key: str) -> None:
    """Remove a result from the store, with the shared work that it was made from."""
    while entry := find(key, weights=False):
        for part in json.loads((entry / "result.json").read_bytes())["parts"]:
            forget(part)
        shutil.rmtree(entry)
