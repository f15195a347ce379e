"""Whether the image encoders of two sites' files give the same features, though one is from an earlier release."""

from pathlib import Path
from typing import Any

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import READING, Pretrained
from fairtrial.studies.fedmme.settings import FedMme

SAME = "same_as_legacy"
Card = dict[str, Any]


def for_card(settings: FedMme, cohort_size: int) -> Card:
    """Only a site is sure to have the model's files, so it notes whether `legacy` would change its features."""
    if not (encoder := settings.image_encoder):
        return {}
    size = (settings.image_size or cohort_size) if settings.frozen else settings.side.encoder_size
    plain = Pretrained(**encoder.model_dump(exclude=READING | {"precision"}), legacy=True)
    now = _features_of_noise(encoder.model_copy(update={"precision": "float32"}), size)
    try:
        then = _features_of_noise(plain, size)
    except UserError:
        return {SAME: False}
    return {SAME: now.shape == then.shape and bool(np.abs(now - then).max() <= 1e-3 * np.abs(then).max())}


def _features_of_noise(encoder: Pretrained, size: int) -> np.ndarray:
    noise = np.random.default_rng(0).integers(0, 256, (1, size, size, 3), np.uint8)
    return FrozenEncoder(encoder, size, noise, []).unstored_features(np.arange(1))


def terms(encoder: Pretrained | None, card: Card) -> dict[str, Any] | None:
    """What sites must share of an encoder."""
    if encoder is None:
        return None
    if card.get(SAME, encoder.legacy):
        return encoder.model_dump(exclude=READING)
    return encoder.model_dump()


def refuse_legacy_with_other(*files: tuple[Path, Card]) -> None:
    (old, old_card), (new, new_card) = sorted(files, key=lambda file: int(file[1]["format"]))
    if int(old_card["format"]) < 3 and new_card.get(SAME) is False:
        raise UserError(
            f"{old} is from an earlier release, which pooled or normalised its encoder's features otherwise than {new} "
            f"does. Make {old} again, or else {new} with the same encoder and `legacy: true` beside its name"
        )
