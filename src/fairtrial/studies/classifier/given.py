"""A cohort's given features, in the place of a frozen backbone's."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fairtrial.models.frozen import FrozenEncoder
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.training.job import Job


class GivenEncoder:
    """Its inputs are the features themselves."""

    key = "given"  # a job's keys hold each vector's hash already
    pixels = None

    def __init__(self, vectors: np.ndarray) -> None:
        self.features = _Rows(vectors)

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs


@dataclass(frozen=True)
class _Rows:
    vectors: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.vectors[rows]

    @property
    def width(self) -> int:
        return self.vectors.shape[1]


def frozen_encoder(job: Job[Classifier]) -> FrozenEncoder | GivenEncoder:
    if job.data.features is not None:
        return GivenEncoder(job.data.features)
    assert job.settings.backbone
    return FrozenEncoder(job.settings.backbone, job.size, job.data.images, job.data.image_hashes)
