"""What a script is handed: a table of cases that tells nothing about a test case, and their images or features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import derive_seed, digest
from fairtrial.storage.store import Store
from fairtrial.training.data import Data
from fairtrial.training.targets import Target


def case_table(parts: Sequence[Data], attribute: str | None, seed: int) -> pd.DataFrame:
    """The cases of a run's own cohort, then of any external ones, in random order and under made-up names.

    The index is each case's place in `parts`, and its row there.
    """
    own = parts[0]
    groups = own.cases[attribute] if attribute else None
    tables = [own.cases[["subject", "split", "label"]].assign(**({} if groups is None else {"group": groups}))]
    tables += [data.cases[["split", "label"]] for data in parts[1:]]
    table = pd.concat([one.reset_index(drop=True) for one in tables], keys=range(len(parts)))
    # Each split is shuffled by itself, so an external cohort leaves the order of the training cases as it was.
    splits = [table[table["split"] == split] for split in ("train", "val", "test")]
    table = pd.concat([rows.sample(frac=1, random_state=derive_seed(seed, "script")) for rows in splits])

    # How many images a patient has can tell their class, so test cases come without a subject.
    subjects = pd.factorize(table["subject"].where(table["split"] != "test"))[0]
    table["subject"] = ["" if number < 0 else f"subject{number + 1}" for number in subjects]
    table.insert(0, "case", [f"case{number + 1}" for number in range(len(table))])
    return _with_labels(table, own.target).fillna("")


def _with_labels(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    if target.EXCLUSIVE:
        table.insert(4, "class_name", ["" if label < 0 else target.names[label] for label in table["label"]])
        return table
    labels = pd.DataFrame(table["label"].tolist(), table.index, target.names)
    return pd.concat([table.drop(columns="label"), labels.add_prefix("label_")], axis=1)


class ImageFiles:
    """A cohort's images as PNG files in the store, each named by the hash of its pixels. All runs share them."""

    def __init__(self, data: Data, size: int, code: str) -> None:
        self.data, self.size = data, size
        self.key = digest(sorted(set(data.image_hashes)), size, code)
        self.folder = Store("images").once(self.key, self._write).resolve()

    def path(self, row: int) -> str:
        return f"{self.folder}/{self.data.image_hashes[row]}.png"

    def require_intact(self) -> None:
        if not Store("images").find(self.key):
            raise UserError("the images that all runs share were changed: a script must only read them")

    def _write(self, folder: Path) -> None:
        rows = {name: row for row, name in enumerate(self.data.image_hashes)}
        for name in sorted(rows):  # or the files' times would tell the cohort's order
            image = Image.fromarray(self.data.images[rows[name]])
            image = image.resize((self.size, self.size), Image.Resampling.BILINEAR)
            image.save(folder / f"{name}.png", compress_level=1)


def write_features(arrays: Sequence[np.ndarray], table: pd.DataFrame, path: Path) -> None:
    """In the table's order, as the given file's own order may tell the classes."""
    written = np.lib.format.open_memmap(path, "w+", np.float32, (len(table), arrays[0].shape[1]))
    for place, (part, row) in enumerate(table.index):
        written[place] = arrays[part][row]
    written.flush()
