"""The model format: safetensors, with a JSON card of classes, preprocessing and settings in its metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from fairtrial import formats
from fairtrial.errors import UserError
from fairtrial.training.result import save_arrays


def save_model(path: Path, card: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
    save_arrays(weights, path, {"fairtrial": json.dumps({**card, "format": formats.VERSIONS["model"]})})


def read_model_card(path: Path) -> dict[str, Any]:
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
