"""What a model's own processor does to the colour of a pixel."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.training.pixels import Colour

RGB = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
GREY = ((0.299, 0.587, 0.114),)  # as Pillow makes it
Statistics = tuple[Sequence[float], Sequence[float]]
Process = Callable[[tuple[int, ...]], np.ndarray]  # a colour of three bytes -> the network's input for it
TEST_COLOURS = ((200, 90, 30), (40, 128, 220), (128, 128, 128))


@dataclass(frozen=True)
class Normalisation:
    """Red, green and blue, from 0 to 1, are standardised, and then mixed into the network's channels."""

    mean: Colour
    sd: Colour
    mix: tuple[Colour, ...] = RGB  # (channels, 3)

    def __str__(self) -> str:
        orders = {RGB: "RGB", RGB[::-1]: "BGR", GREY: "grey"}
        mean, sd = ("/".join(f"{one:.3g}" for one in values[: len(self.mix)]) for values in (self.mean, self.sd))
        return f"{orders.get(self.mix, 'mixed channels')}, mean {mean}, SD {sd}"


def stated(mean: Sequence[float], sd: Sequence[float], channels: int = 3) -> Normalisation:
    if channels not in (1, 3):
        raise ValueError(f"it takes {channels} channels, and images have one or three")
    if channels == 1:
        return Normalisation(_colour(np.mean(mean)), _colour(np.mean(sd)), GREY)
    return Normalisation(_colour(mean), _colour(sd))


def _colour(values: Sequence[float] | np.ndarray | np.floating) -> Colour:
    red, green, blue = np.broadcast_to(np.asarray(values, float), 3).tolist()
    return red, green, blue


def measured(process: Process) -> Normalisation | None:
    """From black and the three primaries, which fix an affine map. None if other colours do not follow it."""
    black = process((0, 0, 0))
    matrix = np.stack([process(tuple(255 * int(one) for one in primary)) - black for primary in RGB], axis=1)
    gain = matrix.sum(1)
    if not (np.isfinite(gain).all() and gain.all()):
        return None
    mix = (matrix / gain[:, None]).round(3)
    feeds = mix.argmax(0)  # the channel that each of red, green and blue goes into
    mean, sd = _rounded(-black / gain)[feeds], _rounded(1 / gain)[feeds]
    for colour in TEST_COLOURS:
        ours = mix @ ((np.array(colour) / 255 - mean) / sd)
        if not (np.abs(ours - process(colour)) <= np.abs(gain) * 1.5 / 255).all():
            return None
    return Normalisation(_colour(mean), _colour(sd), GREY if len(mix) == 1 else tuple(map(_colour, mix)))


def _rounded(values: np.ndarray) -> np.ndarray:
    """Without the processor's rounding error, which may differ between machines."""
    return np.array([float(f"{value:.5g}") + 0.0 for value in values])


def agreed(candidates: Iterable[Statistics], model: str, remedy: str) -> Statistics | None:
    """The mean and SD that all published weights of an architecture share, for a file that does not say its own."""
    found = {(tuple(mean), tuple(sd)) for mean, sd in candidates}
    if len(found) > 1:
        raise UserError(
            f"{model} does not say how its images were normalised, and the published weights of its architecture "
            f"differ in that. {remedy}"
        )
    return found.pop() if found else None
