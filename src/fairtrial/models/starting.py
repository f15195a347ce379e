"""The normalisation of a network that a study builds itself, and starts from given weights.

Its saved model predicts without those weights' files. So the settings alone decide it, and the files only check it.
"""

import json
from pathlib import Path

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.models.libraries import library_of
from fairtrial.models.normalisation import RGB, Normalisation, Statistics, stated
from fairtrial.models.settings import ImageWeights, Pretrained
from fairtrial.training.pixels import Colour


def statistics_for(weights: ImageWeights | None, usual: Statistics) -> tuple[Colour, Colour]:
    given = stated(weights.mean, weights.sd) if weights and weights.mean and weights.sd else stated(*usual)
    return given.mean, given.sd


def require_usual(weights: ImageWeights | None, usual: Statistics) -> None:
    """Refuse weights whose files state another normalisation, unless the settings give one."""
    if weights is None or weights.mean or (own := _published(weights)) is None:
        return
    if own.mix != RGB:
        raise UserError(f"{weights.model} takes {own}; this network must take red, green and blue")
    if not np.allclose([own.mean, own.sd], usual, atol=1e-3):
        raise UserError(
            f"{weights.model} was trained on other inputs than this network's usual ones. "
            f"Add `mean: {list(own.mean)}` and `sd: {list(own.sd)}` to its `weights`"
        )


def _published(weights: ImageWeights) -> Normalisation | None:
    """timm states it in the model's config, and transformers in that of its processor."""
    file = _config(weights, "config.json")
    with weights.reading():
        config = json.loads(file.read_bytes()).get("pretrained_cfg", {}) if file else {}
    if {"mean", "std"} <= config.keys():
        return stated(config["mean"], config["std"])
    if not weights.is_file and _config(weights, "preprocessor_config.json"):
        return library_of(Pretrained(**dict(weights))).normalisation()
    return None


def _config(weights: ImageWeights, name: str) -> Path | None:
    """Training needs the weights alone, so the cache of a node that is offline may hold nothing else."""
    from huggingface_hub import constants, try_to_load_from_cache

    if weights.local or not constants.HF_HUB_OFFLINE:
        return weights.file_if_there(name)
    cached = try_to_load_from_cache(weights.model, name, revision=weights.revision)
    return Path(cached) if isinstance(cached, str) else None
