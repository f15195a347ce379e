"""Batches of images on the device: resized, augmented as a whole batch, and normalised."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairtrial.training.augment import Augment
from fairtrial.training.devices import device, precision

Colour = tuple[float, float, float]
IMAGENET: tuple[Colour, Colour] = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SYMMETRIC: tuple[Colour, Colour] = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
_READER = ThreadPoolExecutor(1)


def to_device(array: np.ndarray) -> Tensor:
    """A copy on the device that does not wait for the work queued there."""
    return _pinned(array).to(device(), non_blocking=True)


def _pinned(array: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory() if device().type == "cuda" else tensor


@dataclass
class Pixels:
    images: np.ndarray  # (cases, side, side, 3) uint8
    size: int
    statistics: tuple[Colour, Colour]  # mean and SD per channel, on the 0-1 scale

    def __post_init__(self) -> None:
        # Repeated along a row of pixels: a broadcast over 3 innermost values is several times slower.
        mean, sd = (np.tile(np.array(values, np.float32), self.size) for values in self.statistics)
        self.gain, self.shift = to_device(1 / sd), to_device(-mean / sd)
        self._ahead: dict[bytes, Future[Tensor]] = {}

    def prefetch(self, rows: np.ndarray) -> None:
        """Start reading a coming batch on another thread."""
        self._ahead = dict(list(self._ahead.items())[-1:])  # the current batch; any older one went unused
        self._ahead[rows.tobytes()] = _READER.submit(lambda: _pinned(self.images[rows]))

    def __call__(
        self, rows: np.ndarray, augment: Augment | None = None, rng: np.random.Generator | None = None
    ) -> Tensor:
        """(batch, 3, size, size), channels last in memory."""
        ahead = self._ahead.pop(rows.tobytes(), None)
        stored = ahead.result() if ahead else _pinned(self.images[rows])
        stored = stored.to(device(), non_blocking=True)
        if augment and rng:
            flip(stored, augment, rng)
        images = self.resize(stored.float().div_(255).permute(0, 3, 1, 2))
        return self.normalise(augmented(images, augment, rng) if augment and rng else images)

    def resize(self, images: Tensor) -> Tensor:
        if images.shape[-1] == self.size:
            return images
        return F.interpolate(images, self.size, mode="bilinear", antialias=True)

    def normalise(self, images: Tensor) -> Tensor:
        rows = torch.addcmul(self.shift, images.permute(0, 2, 3, 1).flatten(2), self.gain)
        return rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)


def flip(images: Tensor, settings: Augment, rng: np.random.Generator) -> None:
    """Mirror about half of (batch, height, width, 3) along each axis, in place and while they are still bytes."""
    for axis in {"none": (), "horizontal": (2,), "both": (2, 1)}[settings.flip]:
        chosen = to_device(np.flatnonzero(rng.random(len(images)) < 0.5))
        images.index_copy_(0, chosen, images.index_select(0, chosen).flip(axis))


def augmented(images: Tensor, settings: Augment, rng: np.random.Generator) -> Tensor:
    """Each image gets draws of its own. They come from `rng`, so arms of one seed see the same images."""
    count = len(images)

    def per_image(values: np.ndarray) -> Tensor:
        return to_device(values).view(count, 1, 1, 1)

    if settings.rotate or settings.crop < 1:
        turn = np.radians(rng.uniform(-settings.rotate, settings.rotate, count))
        side = np.sqrt(rng.uniform(settings.crop, 1, count))
        cos, sin, (x, y) = side * np.cos(turn), side * np.sin(turn), (1 - side) * rng.uniform(-1, 1, (2, count))
        matrix = np.stack([cos, -sin, x, sin, cos, y], 1).reshape(count, 2, 3).astype(np.float32)
        with precision("float32"):  # in 16 bits the grid would be off by a pixel
            grid = F.affine_grid(to_device(matrix), list(images.shape), align_corners=False)
        images = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    if settings.brightness or settings.contrast:
        brightness, contrast = (
            per_image(rng.uniform(1 - reach, 1 + reach, count).astype(np.float32))
            for reach in (settings.brightness, settings.contrast)
        )
        grey = images.mean((1, 2, 3), keepdim=True)
        images = (brightness * (grey + contrast * (images - grey))).clamp(0, 1)
    return images
