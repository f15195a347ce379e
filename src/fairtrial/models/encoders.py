"""A pretrained image model as a frozen encoder. Its features are keyed by this file and what it imports."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fairtrial.config.errors import UserError
from fairtrial.models.frozen_precision import frozen_precision
from fairtrial.models.weights import Weights
from fairtrial.training.devices import device
from fairtrial.training.pixels import Pixels


def image_encoder(
    weights: Weights, size: int, images: np.ndarray, precision: str = "float32"
) -> Callable[[np.ndarray], torch.Tensor]:
    """Rows of `images` -> (rows, width), from a DINOv2 or CLIP model in transformers' layout."""
    from transformers import AutoImageProcessor, AutoModel

    with weights.loading():
        whole: Any = AutoModel.from_pretrained(weights.model, revision=weights.revision, dtype=torch.float32)
        processor = AutoImageProcessor.from_pretrained(weights.model, revision=weights.revision)
    if whole.config.model_type not in ("dinov2", "clip", "clip_vision_model"):
        raise UserError(f"{weights.model} is a {whole.config.model_type} model; an encoder must be DINOv2 or CLIP")
    model = getattr(whole, "vision_model", whole).to(device()).eval()
    options = {} if whole.config.model_type == "dinov2" else {"interpolate_pos_encoding": True}
    pixels = Pixels(images, size, (processor.image_mean, processor.image_std))

    def encode(rows: np.ndarray) -> torch.Tensor:
        batch = pixels(rows)
        with frozen_precision(model, precision):
            return model(pixel_values=batch, **options).pooler_output.float()

    return encode
