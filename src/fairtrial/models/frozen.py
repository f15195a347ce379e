"""A frozen backbone's features of a whole cohort. They are keyed by this file and what it imports."""

import sys
from functools import cached_property

import numpy as np
import torch

from fairtrial.models.features import features_key, frozen_features
from fairtrial.models.frozen_precision import frozen_precision
from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin
from fairtrial.training.devices import device
from fairtrial.training.pixels import Pixels


class FrozenEncoder:
    """The network is not loaded unless it has to run."""

    def __init__(self, settings: Pretrained, size: int, images: np.ndarray, pixel_digest: str) -> None:
        self.settings, self.size, self.images = settings, size, images
        found = origin(settings)
        encoder = [found.library, found.architecture, found.weights, settings.pretrained, settings.precision, size]
        self.key = features_key(pixel_digest, encoder, sys.modules[__name__])

    @cached_property
    def network(self) -> ImageEncoder:
        with torch.random.fork_rng():  # random weights are the same for every run, and use up none of its numbers
            torch.manual_seed(0)
            return ImageEncoder(self.settings, self.size).requires_grad_(False).to(device())

    @cached_property
    def pixels(self) -> Pixels:
        return Pixels(self.images, self.size, self.network.statistics)

    @cached_property
    def features(self) -> np.ndarray:
        """(cases, width)."""
        return frozen_features(self.key, len(self.images), lambda rows: self.encode(self.pixels(rows)))

    def encode(self, images: torch.Tensor) -> torch.Tensor:
        with frozen_precision(self.network, self.settings.precision):
            return self.network(images).float()
