"""A frozen backbone's features of a cohort's images. They are keyed by this file and what it imports."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from fairtrial.models.features import batch_size, features_key, frozen_features, in_batches
from fairtrial.models.frozen_precision import frozen_precision
from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.settings import READING, Pretrained
from fairtrial.models.sources import origin
from fairtrial.storage.feature_files import Features
from fairtrial.training.devices import device
from fairtrial.training.pixels import Pixels


class FrozenEncoder:
    """The network is not loaded unless it has to run."""

    def __init__(self, settings: Pretrained, size: int, images: np.ndarray, image_hashes: Sequence[str]) -> None:
        self.settings, self.size, self.images, self.image_hashes = settings, size, images, image_hashes
        found = origin(settings)
        encoder = [found.library, found.architecture, found.weights, settings.pretrained, settings.precision, size]
        self.key = features_key([*encoder, settings.model_dump(include=READING)], __file__)

    @cached_property
    def network(self) -> ImageEncoder:
        # Random weights are the same for every run, and use up none of its numbers.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return ImageEncoder(self.settings, self.size).requires_grad_(False).to(device())

    @cached_property
    def pixels(self) -> Pixels:
        return Pixels(self.images, self.size, self.network.statistics)

    @cached_property
    def features(self) -> Features:
        return frozen_features(self.key, self.image_hashes, lambda: self.network, self._of_rows, batch_size(self.size))

    def unstored_features(self, rows: np.ndarray) -> np.ndarray:
        return np.vstack([part for _, part, _ in in_batches(self.network, self._of_rows, rows, batch_size(self.size))])

    def encode(self, images: torch.Tensor, network: ImageEncoder | None = None) -> torch.Tensor:
        network = network or self.network
        with frozen_precision(network, self.settings.precision):
            return network(images).float()

    def _of_rows(self, network: ImageEncoder, rows: np.ndarray) -> torch.Tensor:
        return self.encode(self.pixels(rows), network)
