"""The cohort format: `cases.parquet`, `card.json`, and either images and thumbnails or given features as `.npy`."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.cohorts import findings
from fairtrial.config.remarks import LOCAL, Exclusion, Remark, as_pairs, distinct, from_pairs
from fairtrial.storage import formats, migrations
from fairtrial.storage.arrays import create_array
from fairtrial.storage.digests import digest
from fairtrial.tables.ids import Unit

SPLITS = ("train", "val", "test")
IMAGES, THUMBNAILS = "images.npy", "thumbnails.npy"
# Columns of the cases that the first cohorts and phantoms lack. The name of an attribute has no space.
WIDTH, HEIGHT = "file width", "file height"
GIVEN_ID = "given id"  # the subject, before those that share an image were merged
COPY_OF = "copy of"  # the first of the cases that have this image, or a copy of it
# The kinds of remark that limit what a trial can show.
SUBSET, LEAKAGE, LEAKY_RECIPE = "subset", "leakage", "leaky recipe"
DOUBTFUL = "doubtful images"
GREY_LEVELS = "grey levels"  # of a remark on how values of over 8 bits were mapped, which the methods repeat
FOR_TRIALS = "for trials"  # of a remark that says nothing of images that are only scored


@dataclass(frozen=True)
class Cohort:
    images: np.ndarray  # (cases, side, side, 3) uint8, memory-mapped. With given features, the side is 0
    cases: pd.DataFrame  # case, subject, split, label (see `labels`), note, image_hash, then the attributes
    card: dict[str, Any]
    thumbnails: np.ndarray | None = None  # of the whole images, by which copies are found; phantoms have none
    features: dict[str, np.ndarray] = field(default_factory=dict)  # given ones by name: (cases, width) float32, mapped

    @property
    def item(self) -> str:
        """What a sentence calls one case."""
        return "case" if self.features else "image"

    @property
    def task(self) -> str:
        """classes, grades or findings. Phantoms and the first cards do not say."""
        return self.card.get("task", "classes")

    @property
    def classes(self) -> list[str]:
        """Or the grades in their order, or the findings."""
        return self.card["classes"]

    @property
    def cuts(self) -> list[str]:
        """The grades that each stand for a finding, "this grade or more"."""
        return self.card.get("cuts", [])

    @property
    def labels(self) -> np.ndarray:
        """(cases,) indices into `classes`. Of findings, (cases, findings), with 1, 0 or -1 for unknown."""
        return np.array(self.cases["label"].tolist(), np.int64)

    def marks(self) -> pd.DataFrame:
        """For any task, a column for each of `classes`: 1 where a case has it, 0 where not, and -1 for unknown."""
        marks = self.labels if self.task == "findings" else self.labels[:, None] == np.arange(len(self.classes))
        return pd.DataFrame(marks.astype(np.int64), self.cases.index, self.classes)

    def label_names(self) -> pd.Series:
        """Each case's class, or its findings in words."""
        if self.task == "findings":
            return findings.in_words(self.cases["label"], self.classes)
        return self.cases["label"].map(self.classes.__getitem__)

    @property
    def attributes(self) -> list[str]:
        return self.card["attributes"]

    @property
    def remarks(self) -> list[Remark]:
        return from_pairs(self.card["typed_remarks"])

    @property
    def unit(self) -> Unit:
        """What a subject is. The first cards do not say."""
        return self.card.get("unit") or ("image" if self.cases["subject"].is_unique else "patient")

    @property
    def digest(self) -> str:
        return digest(self.card, self.cases.astype(str).to_dict("list"))

    @classmethod
    def read(cls, folder: Path) -> "Cohort":
        card = json.loads((folder / "card.json").read_bytes())
        card = migrations.cohort_card(card, formats.require("cohort", card.get("format"), folder))
        cases = pd.read_parquet(folder / "cases.parquet")
        if card.get("task") == "findings":  # Parquet gives arrays, by which nothing can be grouped
            cases["label"] = findings.as_labels(findings.as_table(cases["label"]), cases.index)
        if names := card.get("features"):
            features = {name: np.load(folder / features_file(name), mmap_mode="r") for name in names}
            return cls(no_images(len(cases)), cases, card, features=features)
        images = np.load(folder / IMAGES, mmap_mode="r")
        has_thumbnails = (folder / THUMBNAILS).exists()
        return cls(images, cases, card, np.load(folder / THUMBNAILS, mmap_mode="r") if has_thumbnails else None)


def image_hash(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]


def no_images(count: int) -> np.ndarray:
    return np.empty((count, 0, 0, 3), np.uint8)


def features_file(name: str) -> str:
    return f"features.{name}.npy"


def hash_column(name: str) -> str:
    """Of the cases: the hash of each one's vector in these features."""
    return f"hash of {name}"


def is_blank(hashes: pd.Series, width: int) -> pd.Series:
    """Which vectors are all zero, as where their extraction failed. Like a flat image, they show no patient."""
    return hashes == image_hash(np.zeros(width, np.float32))


def create_images(folder: Path, count: int, size: int) -> np.memmap:
    folder.mkdir(parents=True, exist_ok=True)
    return create_array(folder / IMAGES, np.uint8, (count, size, size, 3))


def write_cases(folder: Path, cases: pd.DataFrame, **card: Any) -> None:
    cases.to_parquet(folder / "cases.parquet", index=False)
    remarks = distinct(card.get("remarks", []))
    shown = [remark for remark in remarks if remark.text and remark.kind != LOCAL]
    card["left_out"] = [[one.cases, one.why] for one in remarks if isinstance(one, Exclusion) and one.cases]
    card = {"format": formats.VERSIONS["cohort"], **card, "remarks": list(map(str, shown))}
    card |= {"typed_remarks": as_pairs(shown), "local_remarks": [one.text for one in remarks if one.kind == LOCAL]}
    (folder / "card.json").write_text(json.dumps(card, indent=2) + "\n")
