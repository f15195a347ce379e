"""The side input of each case: its report's vector, or a control in its place."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.sources import origin
from fairtrial.storage.text_files import Vectors
from fairtrial.studies.fedmme.settings import FedMme, Side
from fairtrial.training.job import Job


@dataclass(frozen=True)
class SideInput:
    table: np.ndarray  # (rows, width)
    index: np.ndarray  # (cases,): each case's row

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.table[self.index[rows]]

    def mean(self, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Summed in float64, so that the mean of equal vectors is that vector."""
        used, places = np.unique(self.index[rows], return_inverse=True)
        return np.average(self.table[used].astype(np.float64), 0, np.bincount(places, weights)).astype(np.float32)


def vectors_of(side: Side, vectors: Mapping[str, Vectors]) -> Vectors:
    name = side.reporter or (next(iter(vectors)) if len(vectors) == 1 else "")
    if name not in vectors:
        raise UserError(f"side.reporter must name one of the cohort's reporters ({suggest(name, vectors)})")
    return vectors[name]


def side_input(job: Job[FedMme], vectors: Mapping[str, Vectors]) -> SideInput | None:
    side, cases = job.settings.side, job.data.cases
    if side.kind == "none":
        return None
    if side.kind == "image_encoder":
        return SideInput(_encoded_images(job), np.arange(len(cases)))
    reports, rng = vectors_of(side, vectors), job.rng("side")
    real, index = SideInput(reports.distinct, reports.index), reports.index.copy()
    if side.kind == "constant":
        index[:] = 0
    elif side.kind == "shuffled":  # within a split, so that no test report is trained on
        for rows in cases.groupby("split").indices.values():
            index[rows] = rng.permutation(index[rows])
    elif side.kind == "random":  # with the mean and spread of the real ones
        sample = real[job.data.train if len(job.data.train) else job.data.scored]  # `predict` has no training cases
        noise = rng.standard_normal((len(cases), sample.shape[1]), np.float32)
        return SideInput(sample.mean(0) + sample.std(0) * noise, np.arange(len(cases)))
    return SideInput(real.table, index)


def side_encoder(job: Job[FedMme]) -> FrozenEncoder:
    side = job.settings.side
    assert side.encoder
    settings = side.encoder.model_copy(update={"precision": side.precision})
    return FrozenEncoder(settings, side.encoder_size, job.data.images, job.data.image_hashes)


def _encoded_images(job: Job[FedMme]) -> np.ndarray:
    """Of DINOv2, by default the class token alone: the patches' mean follows it."""
    encoder = side_encoder(job)
    features = encoder.features[np.arange(len(job.data.cases))]
    joined = origin(encoder.settings).architecture == "dinov2" and encoder.settings.pooling == "own"
    return np.hsplit(features, 2)[0] if joined else features
