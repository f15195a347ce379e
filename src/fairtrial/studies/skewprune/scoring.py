"""Score each unit from its maps, and select the units to keep."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairtrial.config.errors import UserError
from fairtrial.studies.skewprune.networks import Network, watching
from fairtrial.studies.skewprune.prunable import PrunableLayer
from fairtrial.studies.skewprune.settings import Scoring

CHUNK = 2**18  # values scored at a time on a CPU, so that the float64 copies stay in its cache


@dataclass(frozen=True)
class Scores:
    """One value per unit of a layer."""

    skewness: np.ndarray  # the median over images
    dead: np.ndarray  # whether the map is constant on at least half of the images
    activation: np.ndarray  # the mean absolute value; for a head, the mean of each token's largest weight


def skewness(maps: Tensor) -> Tensor:
    """m3 / m2^1.5 over the last axis, in float64. NaN for a constant map."""
    centred = maps.to(torch.float64, copy=True)
    centred -= maps[..., :1]  # exact, so that a constant map gives exactly 0 / 0
    centred -= centred.mean(-1, keepdim=True)
    squares = centred.square()
    second = squares.mean(-1)
    return squares.mul_(centred).mean(-1) / second**1.5


@torch.no_grad()
def score(
    network: Network, layers: list[PrunableLayer], batches: Iterable[Tensor], settings: Scoring
) -> dict[str, Scores]:
    """One pass over the images. Each map is reduced as it is made: only one number per image and unit is kept."""
    skews = {layer.name: bytearray() for layer in layers}  # many small arrays would pin the heap between the large ones
    levels: dict[str, Tensor | float] = dict.fromkeys(skews, 0.0)

    def see(name: str, maps: Tensor) -> None:
        heads = network.layers[name].kind == "heads"
        if heads and settings.class_token_row:
            maps = maps[:, :, :1]
        step = max(1, CHUNK // maps[0].numel()) if maps.is_cpu else len(maps)
        for part in maps.split(step):
            skews[name] += skewness(part.flatten(2)).cpu().numpy().tobytes()
            # A softmax map's mean is the same for every head.
            levels[name] += (part.amax(3).mean(2) if heads else part.abs().mean((2, 3))).double().sum(0)

    with watching({layer.name: layer.tap for layer in layers}, see):
        for images in batches:
            network.eval()(images)

    scores = {}
    for layer in layers:
        values = np.frombuffer(skews[layer.name]).reshape(-1, layer.units)  # (images, units)
        medians = np.array([_median(unit, settings) for unit in values.T])
        level = torch.as_tensor(levels[layer.name]).cpu().numpy() / len(values)
        scores[layer.name] = Scores(medians, np.isnan(values).mean(0) >= 0.5, level)
    return scores


def _median(skews: np.ndarray, settings: Scoring) -> float:
    varying = skews[~np.isnan(skews)]
    return float(np.median(varying if settings.ignore_constant and len(varying) else np.nan_to_num(skews)))


def removal_count(scores: Scores, settings: Scoring) -> int:
    """How many units the skewness rule takes from a layer. One always stays."""
    units = len(scores.skewness)
    count = int((scores.skewness <= 0).sum()) if settings.ratio is None else int(settings.ratio * units + 1e-9)
    return min(count, units - 1)


def without_lowest(values: np.ndarray, count: int) -> list[int]:
    """The positions that stay when the `count` lowest values go."""
    return sorted(np.argsort(values, kind="stable")[count:].tolist())


def soft_nearest_neighbour(maps: Tensor, groups: Tensor) -> Tensor:
    """SCP-FairPrune's loss for each channel of (batch, channels, height, width). Low means separated groups.

    As in its code: cosine distance, temperature 1, and a case counts itself in the numerator only.
    """
    unit = torch.nn.functional.normalize(maps.flatten(2).transpose(0, 1).double(), dim=2)
    weights = torch.exp(unit @ unit.transpose(1, 2) - 1)  # (channels, batch, batch)
    same = (weights * (groups[:, None] == groups)).sum(2) + 1e-9
    others = weights.sum(2) - weights.diagonal(dim1=1, dim2=2)
    return -torch.log(same / others).mean(1)


@torch.no_grad()
def separation(
    network: Network, layers: list[PrunableLayer], batches: Iterable[tuple[Tensor, Tensor]]
) -> dict[str, np.ndarray]:
    """Each channel's mean soft nearest neighbour loss before its ReLU, over (images, groups) batches."""
    losses: dict[str, list[Tensor]] = {layer.name: [] for layer in layers}
    for images, groups in batches:
        if len(groups.unique()) > 1:

            def see(name: str, maps: Tensor, groups: Tensor = groups) -> None:
                losses[name].append(soft_nearest_neighbour(maps, groups))

            with watching({layer.name: layer.source for layer in layers}, see):
                network.eval()(images)
    if not all(losses.values()):
        raise UserError("SCP-FairPrune needs training batches that hold two groups")
    return {name: torch.stack(each).mean(0).cpu().numpy() for name, each in losses.items()}
