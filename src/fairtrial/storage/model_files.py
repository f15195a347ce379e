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


def _checksum(card: dict[str, Any], weights: dict[str, np.ndarray]) -> str:
    """safetensors has none, and a flipped bit would silently change the model."""
    arrays = {name: [array.shape, hashlib.sha256(array.tobytes()).hexdigest()] for name, array in weights.items()}
    return digest({key: value for key, value in card.items() if key not in ("checksum", "format")}, arrays)


def save_site_file(path: Path, card: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
    """A model that will travel, and so carries its checksum."""
    save_model(path, card | {"checksum": _checksum(json.loads(json.dumps(card)), weights)}, weights)


def require_finite(weights: dict[str, np.ndarray], path: Path) -> None:
    if faulty := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise UserError(f"{path}: its {faulty[0]} holds values that are not finite")


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    card, weights = _stored_card(path), load_file(path)
    if "checksum" in card or "sites" in card:
        require_finite(weights, path)
        if card.get("checksum") != _checksum(card, weights):
            raise UserError(f"{path} is damaged, as its content does not match its checksum: ask for it again")
    return migrations.model_card(card, int(card["format"])), weights


def save_model(path: Path, card: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
    save_arrays(weights, path, {"fairtrial": json.dumps({**card, "format": formats.VERSIONS["model"]})})


def read_model_card(path: Path) -> dict[str, Any]:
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
