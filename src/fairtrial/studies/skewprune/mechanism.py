"""The test that the paper lacks: do the pruned units respond to skin tone more than the kept ones?"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairtrial.cohorts.images import tone
from fairtrial.models.heads import probe
from fairtrial.studies.skewprune.base import Base
from fairtrial.studies.skewprune.networks import Kept, Network, watching
from fairtrial.training import criteria
from fairtrial.training.log import Log
from fairtrial.training.loop import batches
from fairtrial.training.pixels import to_device

DARKER = np.array([-12, 2, 6], np.float32)  # in CIELAB: about 25 degrees of ITA on light skin
CHANGES = ("tone", "lesion", "brightness")
PICTURE = 14  # the largest side of a pictured map
PROBE_CASES = 2000


def perturbations(rgb: np.ndarray) -> np.ndarray | None:
    """Three changes of one image with the same L2 norm, (3, side, side, 3) on the 0-1 scale.

    They darken the skin, darken the lesion alike, and dim everything. None if no skin or no lesion is visible.
    """
    skin, lesion = tone.regions(rgb)
    if skin.mean() < tone.MIN_SKIN or not lesion.any():
        return None
    lab = tone.to_lab(rgb)
    shift = cv2.cvtColor(lab + DARKER, cv2.COLOR_Lab2RGB) - cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
    changes = np.stack([shift * ~lesion[..., None], shift * lesion[..., None], -rgb.astype(np.float32) / 255])
    norms = np.sqrt(np.square(changes).sum((1, 2, 3), keepdims=True))
    return changes * norms.min() / norms if norms.min() > 0 else None


@torch.no_grad()
def examine(base: Base, kept: Kept, log: Log) -> None:
    """Compare, in the unpruned model, the units that `kept` drops with those that it keeps."""
    network = base.network().eval()
    stays = {name: np.isin(np.arange(network.layers[name].units), indices) for name, indices in kept.items()}
    _log_responses(base, network, stays, log)
    if base.settings.attribute:
        _log_probe(base, network, stays, log)
    maps = _maps(network, stays, base.pixels(network)(base.job.data.val[:1]))
    for name in dict.fromkeys([next(iter(stays)), list(stays)[-1]]):
        liveliness = maps[name][0].flatten(1).std(1).cpu().numpy()
        for group, inside in (("pruned", ~stays[name]), ("kept", stays[name])):
            picture = maps[name][:, int(np.where(inside, liveliness, -1).argmax())]
            picture = F.adaptive_avg_pool2d(picture, min(PICTURE, picture.shape[-1]))
            log.mechanism(name, group, unit_map=picture[0].cpu().numpy())


def _maps(network: Network, stays: dict[str, np.ndarray], images: Tensor) -> dict[str, Tensor]:
    maps: dict[str, Tensor] = {}
    with watching(
        {name: network.layers[name].tap for name in stays}, lambda name, seen: maps.update({name: seen.clone()})
    ):
        network(images)
    return maps


def _log_responses(base: Base, network: Network, stays: dict[str, np.ndarray], log: Log) -> None:
    """A unit's response is the RMS change of its map. Its selectivity is tone's share of its three responses."""
    data, pixels, used = base.job.data, base.pixels(network), 0
    squares = {name: np.zeros((len(CHANGES), len(stay))) for name, stay in stays.items()}
    for row in base.job.rng("mechanism").permutation(data.val)[: base.settings.mechanism_cases]:
        rgb = np.array(data.images[row])
        if (changes := perturbations(rgb)) is None:
            continue
        images = rgb.astype(np.float32) / 255 + np.concatenate([np.zeros_like(changes[:1]), changes])
        inputs = pixels.normalise(pixels.resize(to_device(images).permute(0, 3, 1, 2)))
        for name, maps in _maps(network, stays, inputs).items():
            squares[name] += (maps[1:] - maps[:1]).square().mean((2, 3)).cpu().numpy()
        used += 1
    log.mechanism(images_perturbed=used)

    differences, weights = [], []
    for name, stay in stays.items():
        responses = np.sqrt(squares[name])
        total = responses.sum(0)
        pruned, kept = ~stay & (total > 0), stay & (total > 0)  # a dead unit has no selectivity
        if pruned.any() and kept.any():
            for group, inside in (("pruned", pruned), ("kept", kept)):
                shares = (responses[:, inside] / total[inside]).mean(1)
                log.mechanism(name, group, **{f"{change}_share": shares[i] for i, change in enumerate(CHANGES)})
            differences.append(
                (responses[0, pruned] / total[pruned]).mean() - (responses[0, kept] / total[kept]).mean()
            )
            weights.append(pruned.sum())
    # Layers differ in selectivity, so units are compared within their layer.
    log.mechanism(tone_share_pruned_minus_kept=np.average(differences, weights=weights) if weights else np.nan)


def _log_probe(base: Base, network: Network, stays: dict[str, np.ndarray], log: Log) -> None:
    """Read the attribute from the pruned units' mean activations, and from as many kept units of each layer."""
    job, codes = base.job, base.job.groups.codes
    train, val = (
        job.rng("probe").permutation(rows[codes[rows] >= 0])[:PROBE_CASES] for rows in (job.data.train, job.data.val)
    )
    if not (len(train) and len(val)):
        return
    levels: dict[str, list[np.ndarray]] = {name: [] for name in stays}

    def see(name: str, maps: Tensor) -> None:
        level = maps.amax(3).mean(2) if network.layers[name].kind == "heads" else maps.mean((2, 3))
        levels[name].append(level.cpu().numpy())

    with watching({name: network.layers[name].tap for name in stays}, see):
        for rows in batches(np.concatenate([train, val]), base.settings.train.batch_size):
            network(base.pixels(network)(rows))
    for group in ("pruned", "kept"):
        columns = []
        for name, stay in stays.items():
            units = job.rng("probe", name).permutation(np.flatnonzero(stay == (group == "kept")))
            columns.append(np.concatenate(levels[name])[:, units[: min(stay.sum(), (~stay).sum())]])
        features = np.concatenate(columns, 1)
        scores = probe(features[: len(train)], codes[train], features[len(train) :], len(job.groups.names))
        log.mechanism(str(base.settings.attribute), group, probe_auc=criteria.auc(codes[val], scores))
