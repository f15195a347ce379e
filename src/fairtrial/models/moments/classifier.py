"""From a run's cases and their features to sums, and from sums to scores. Trials and real sites both come here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.models.moments.heads import LinearHead, fit_head
from fairtrial.models.moments.settings import MOST_FEATURES, Moments
from fairtrial.models.moments.sums import Sums, in_chunks, sum_batches
from fairtrial.training.data import Data, Groups

FeatureSource = Callable[[np.ndarray], np.ndarray]  # rows -> (rows, width)


@dataclass(frozen=True)
class MomentClassifier:
    settings: Moments
    data: Data
    seed: int  # of the random features, which all sites must share
    image: FeatureSource | None
    side: FeatureSource | None = None

    def sums(self, rows: np.ndarray, groups: Groups) -> Sums:
        batches = ((self.features(own), self.data.labels[own], groups.codes[own]) for own in in_chunks(rows))
        return sum_batches(batches, len(self.data.classes), len(groups.names))

    def head(self, sums: Sums, *, has_attribute: bool) -> LinearHead:
        settings = self.settings
        blocks = [part.shape[1] for part in self._blocks(np.arange(1))] if self.image and self.side else ()
        balance = settings.balanced_by(has_attribute=has_attribute)
        return fit_head(sums, settings.head, balance, settings.shrinkage, blocks, calibrate=settings.calibrate)

    def scores(self, head: LinearHead) -> np.ndarray:
        return np.vstack([head.probabilities(self.features(rows)) for rows in in_chunks(self.data.scored)])

    def features(self, rows: np.ndarray) -> np.ndarray:
        features = np.hstack(self._blocks(rows))
        if features.shape[1] > 2 * MOST_FEATURES:
            raise UserError(f"{features.shape[1]:,} features are too many to sum; the limit is {2 * MOST_FEATURES:,}")
        if not np.isfinite(features).all():
            raise UserError("the encoder gives features that are not finite")
        return features

    def _blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        blocks = [np.asarray(part(rows), np.float64) for part in (self.image, self.side) if part]
        if self.settings.random_features:
            blocks[0] = np.maximum(blocks[0] @ self._projection, 0)
        return blocks

    @cached_property
    def _projection(self) -> np.ndarray:
        """RanPAC's. `RandomState` draws the same numbers in every version of NumPy, and so at every site."""
        source = self.image or self.side
        assert source
        width = source(np.arange(1)).shape[1]
        return (
            np.random.RandomState(self.seed % 2**32).standard_normal((width, self.settings.random_features))
            / width**0.5
        )
