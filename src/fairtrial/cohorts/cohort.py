"""The cohort format: `images.npy`, `cases.parquet` and `card.json`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.config.remarks import Remark, as_pairs, from_pairs
from fairtrial.storage import formats, migrations
from fairtrial.storage.arrays import create_array
from fairtrial.storage.digests import digest

SPLITS = ("train", "val", "test")
# The kinds of remark that limit what a trial can show.
SUBSET, LEAKAGE, LEAKY_RECIPE = "subset", "leakage", "leaky recipe"
DOUBTFUL = "doubtful images"
FOR_TRIALS = "for trials"  # of a remark that says nothing of images that are only scored


@dataclass(frozen=True)
class Cohort:
    images: np.ndarray  # (cases, side, side, 3) uint8, memory-mapped
    cases: pd.DataFrame  # case, subject, split, label (class index), note, image_hash, then the attributes
    card: dict[str, Any]

    @property
    def classes(self) -> list[str]:
        return self.card["classes"]

    @property
    def attributes(self) -> list[str]:
        return self.card["attributes"]

    @property
    def remarks(self) -> list[Remark]:
        return from_pairs(self.card["typed_remarks"])

    @property
    def digest(self) -> str:
        return digest(self.card, self.cases.astype(str).to_dict("list"))

    @classmethod
    def read(cls, folder: Path) -> "Cohort":
        card = json.loads((folder / "card.json").read_bytes())
        card = migrations.cohort_card(card, formats.require("cohort", card.get("format"), folder))
        return cls(np.load(folder / "images.npy", mmap_mode="r"), pd.read_parquet(folder / "cases.parquet"), card)


def image_hash(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]


def create_images(folder: Path, count: int, size: int) -> np.memmap:
    folder.mkdir(parents=True, exist_ok=True)
    return create_array(folder / "images.npy", np.uint8, (count, size, size, 3))


def write_cases(folder: Path, cases: pd.DataFrame, **card: Any) -> None:
    cases.to_parquet(folder / "cases.parquet", index=False)
    card = {"format": formats.VERSIONS["cohort"], **card, "typed_remarks": as_pairs(card.get("remarks", []))}
    card["remarks"] = [str(remark) for remark in card.get("remarks", [])]
    (folder / "card.json").write_text(json.dumps(card, indent=2) + "\n")
