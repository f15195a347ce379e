"""What training may see of a cohort: every image, but no label, note or attribute of a test case."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.storage.digests import digest
from fairtrial.training.targets import TARGETS, UNKNOWN, Target

SAMPLE = 1000
CASE_COLUMNS = ["subject", "split", "label", "image_hash"]


@dataclass(frozen=True)
class Groups:
    codes: np.ndarray  # (cases,): an index into `names`, or UNKNOWN
    names: list[str]


@dataclass(frozen=True)
class Data:
    images: np.ndarray  # (cases, side, side, 3) uint8
    cases: pd.DataFrame  # CASE_COLUMNS, and whichever of the note and the attributes the arm reads
    classes: list[str]  # or the grades, or the findings
    # The given features that the arm reads, (cases, width). The images' side is then 0, and `image_hash` is a vector's.
    features: np.ndarray | None = None
    task: str = "classes"

    @cached_property
    def target(self) -> Target:
        """Without the cuts of grades, which shape no training."""
        return TARGETS[self.task](self.classes)

    @cached_property
    def digest(self) -> str:
        further = self.cases.drop(columns=CASE_COLUMNS)
        return digest(self.cases_digest, further.to_dict("list"))

    @cached_property
    def cases_digest(self) -> str:
        """Without the notes and attributes."""
        return digest(self.task, self.classes, self.cases[CASE_COLUMNS].to_dict("list"))

    @cached_property
    def image_hashes(self) -> list[str]:
        return self.cases["image_hash"].tolist()

    @cached_property
    def labels(self) -> np.ndarray:
        """(cases,) indices of classes. Of findings, (cases, findings), with 1, 0 or UNKNOWN."""
        return np.array(self.cases["label"].tolist(), np.int64)

    @cached_property
    def train(self) -> np.ndarray:
        return np.flatnonzero(self.cases["split"] == "train")

    @cached_property
    def val(self) -> np.ndarray:
        return np.flatnonzero(self.cases["split"] == "val")

    @cached_property
    def scored(self) -> np.ndarray:
        """The rows that a run scores: the validation cases, then the test cases."""
        return np.concatenate([self.val, np.flatnonzero(self.cases["split"] == "test")])

    @cached_property
    def sample(self) -> list[np.ndarray]:
        """Some of the training rows, and some of the validation rows: the same for every arm and seed."""
        return [np.random.default_rng(0).permutation(rows)[:SAMPLE] for rows in (self.train, self.val)]

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.cases if name not in (*CASE_COLUMNS, "note")]

    def groups(self, attribute: str | None) -> Groups:
        if attribute is None:
            return Groups(np.full(len(self.cases), UNKNOWN), [])
        if attribute not in self.cases:
            raise UserError(f"no attribute '{attribute}' has groups ({suggest(attribute, self.attributes)})")
        codes, names = pd.factorize(self.cases[attribute].replace("", None), sort=True)
        return Groups(codes, list(names))


def shuffled(groups: Groups, data: Data, rng: np.random.Generator) -> Groups:
    """The groups dealt anew to the training subjects: the same sizes, and no information."""
    _, first, subject = np.unique(data.cases["subject"].to_numpy()[data.train], return_index=True, return_inverse=True)
    codes = groups.codes.copy()
    codes[data.train] = rng.permutation(codes[data.train][first])[subject]
    return Groups(codes, groups.names)
