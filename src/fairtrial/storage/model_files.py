"""The model format: safetensors, with a JSON card of classes, preprocessing and settings in its metadata."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from fairtrial.config.errors import UserError
from fairtrial.storage import formats, migrations
from fairtrial.storage.arrays import save_arrays
from fairtrial.storage.digests import digest
from fairtrial.storage.files import whole_file

ALWAYS_CHECKED = 3  # the first format in which every model has a checksum. Before it, only a site's file had one


def _checksum(card: dict[str, Any], weights: dict[str, np.ndarray]) -> str:
    """safetensors has none, and a flipped bit would silently change the model."""
    arrays = {name: [array.shape, hashlib.sha256(array.tobytes()).hexdigest()] for name, array in weights.items()}
    content = digest({key: value for key, value in card.items() if key not in ("checksum", "format")}, arrays)
    if int(card["format"]) < ALWAYS_CHECKED:
        return content
    return digest(content, card["format"], {name: array.dtype.name for name, array in weights.items()})


def save_model(path: Path, card: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
    card = json.loads(json.dumps(card | {"format": formats.VERSIONS["model"]}))  # as it will be read
    with whole_file(path) as draft:
        save_arrays(weights, draft, {"fairtrial": json.dumps(card | {"checksum": _checksum(card, weights)})})


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    card = _stored_card(path)
    try:
        weights = load_file(path)
    except (SafetensorError, TypeError) as error:
        raise UserError(f"{path} is not a fairtrial model: {error}") from None
    checked = "checksum" in card or "sites" in card or int(card["format"]) >= ALWAYS_CHECKED
    if checked and card.get("checksum") != _checksum(card, weights):
        raise UserError(f"{path} is damaged, as its content does not match its checksum: get it again")
    if "key" not in card:  # it is from a site, and no run of a trial has vouched for it
        require_finite(weights, path)
    return migrations.model_card(card, int(card["format"])), weights


def require_finite(weights: dict[str, np.ndarray], path: Path) -> None:
    if faulty := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise UserError(f"{path}: its {faulty[0]} holds values that are not finite")


def read_model_card(path: Path) -> dict[str, Any]:
    """Without reading the weights, and so without a look at the checksum."""
    card = _stored_card(path)
    return migrations.model_card(card, int(card["format"]))


def _stored_card(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path}: no such model file")
    try:
        with safe_open(path, "np") as file:
            card = dict(json.loads((file.metadata() or {})["fairtrial"]))
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise UserError(f"{path} is not a fairtrial model: {error}") from None
    formats.require("model", card.get("format"), path)
    if missing := [key for key in ("study", "classes", "cohort_size", "settings") if key not in card]:
        raise UserError(f"{path} is not a fairtrial model: its card has no {missing[0]}")
    return card
