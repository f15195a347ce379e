"""An image model of transformers."""

import copy
import inspect
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import loading
from fairtrial.models.libraries.base import Encode, Library
from fairtrial.models.normalisation import Normalisation, measured, stated
from fairtrial.models.pooling import Outputs, probe_image
from fairtrial.models.settings import Pooling
from fairtrial.models.weights import Weights

PROBE_SIDE = 97  # no model's own size, so that it shows whether a processor resizes


class Transformers(Library):
    weights: Weights

    def own_size(self) -> int | None:
        side: Any = self._processed((0, 0, 0)).shape[-1] if self._processor else PROBE_SIDE
        side = getattr(self._config, "image_size", None) if side == PROBE_SIDE else side
        return side[-1] if isinstance(side, list | tuple) else side

    def normalisation(self) -> Normalisation:
        settings, processor = self.settings, self._processor
        found = None
        if processor and settings.legacy:
            normalises = getattr(processor, "do_normalize", False)
            found = stated(processor.image_mean, processor.image_std) if normalises else stated([0], [1])
        elif processor:
            found = measured(self._input_for)
        if settings.mean and settings.sd:
            given = stated(settings.mean, settings.sd, self._channels)
            return replace(given, mix=found.mix) if found else given
        if found is None:
            cause = "its processor does more than scale and mix colours" if processor else "it has no processor"
            raise UserError(f"{settings.model}: {cause}, so its normalisation is unknown. Give `mean` and `sd`")
        return found

    def build(self, size: int) -> tuple[nn.Module, Encode]:
        settings = self.settings
        # Words are left out, as some name code: `attn_implementation` may be a kernel on the hub.
        values = loading.from_transformers("AutoConfig", self.weights).to_dict()
        self.require_options_among([name for name, value in values.items() if isinstance(value, int | float)])
        if words := [name for name, value in settings.options.items() if not isinstance(value, int | float)]:
            raise UserError(f"{settings.model}: the option '{words[0]}' takes a number, or true or false")
        options = settings.options | ({"mask_ratio": 0.0} if "mask_ratio" in values else {})
        whole = loading.transformers_network(
            self.weights, pretrained=settings.pretrained, prefix=settings.prefix, **options
        )
        network = getattr(whole, "vision_model", whole).eval()
        pooling = settings.pooling
        if pooling == "own" and settings.legacy:
            return network, _encode_as_before
        if pooling == "own" and hasattr(whole, "visual_projection"):  # into the space that it shares with texts
            network.visual_projection = whole.visual_projection
            return network, lambda own, images: own.visual_projection(_outputs(own, images).pool("pooler"))
        if pooling == "own":
            pooling = _own_pooling(network, probe_image(size, self._channels))
        return network, lambda own, images: _outputs(own, images).pool(pooling)

    @cached_property
    def _config(self) -> Any:
        config = loading.from_transformers("AutoConfig", self.weights)
        return getattr(config, "vision_config", config)

    @property
    def _channels(self) -> int:
        return getattr(self._config, "num_channels", 3)

    @cached_property
    def _processor(self) -> Any:
        if not any(map(self.weights.file_if_there, ("preprocessor_config.json", "processor_config.json"))):
            return None
        return loading.from_transformers("AutoImageProcessor", self.weights)

    def _processed(self, colour: tuple[int, ...]) -> Tensor:
        """(channels, side, side), for an image of one colour."""
        image = Image.new("RGB", (PROBE_SIDE, PROBE_SIDE), colour).convert("L" if self._channels == 1 else "RGB")
        try:
            pixels = self._processor(images=image, return_tensors="pt")["pixel_values"]
        except (KeyError, ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"{self.settings.model}: its processor fails on a plain image: {error}") from None
        if pixels.ndim < 4:
            raise UserError(f"{self.settings.model} takes a list of patches, and not an image: choose another model")
        return pixels.flatten(0, -4)[0, : self._channels]

    def _input_for(self, colour: tuple[int, ...]) -> np.ndarray:
        pixels = self._processed(colour)
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].double().numpy()  # the border may be padding


def _arguments(network: Any, images: Tensor) -> dict[str, Any]:
    arguments: dict[str, Any] = {"pixel_values": images}
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        arguments["interpolate_pos_encoding"] = True
    if network.config.model_type == "vit_mae":  # it shuffles the patches by this, even if it hides none
        arguments["noise"] = torch.arange(_patches(network, images), device=images.device).expand(len(images), -1)
    return arguments


def _patches(network: Any, images: Tensor) -> int:
    side = network.config.patch_size
    return (images.shape[-1] // (side if isinstance(side, int) else side[-1])) ** 2


def _outputs(network: Any, images: Tensor) -> Outputs:
    output = network(**_arguments(network, images))
    tokens, leading = output.last_hidden_state, 0
    if tokens.ndim == 3 and getattr(network.config, "patch_size", None):
        leading = max(0, tokens.shape[1] - _patches(network, images))  # a network that merges patches has none
    return Outputs(tokens, leading, output.get("pooler_output"))


@torch.no_grad()
def _own_pooling(network: Any, image: Tensor) -> Pooling:
    """The one that the library's classifier for this family reads. A ViT's pooler, which is seldom trained, is not."""
    outputs, read = _outputs(network, image), _read_by_classifier(network, image)
    for pooling in outputs.offered():
        features = outputs.pool(pooling)
        if read is not None and read.shape == features.shape and torch.allclose(read, features, 1e-5, 0):
            return pooling
    return outputs.offered()[0]


def _read_by_classifier(network: Any, image: Tensor) -> Tensor | None:
    """None if the family has no classifier, or one with more layers than a last one, whose weights are not at hand."""
    from transformers import AutoModelForImageClassification

    with suppress(ValueError, TypeError, AttributeError, RuntimeError):
        with torch.device("meta"):
            model = AutoModelForImageClassification.from_config(copy.deepcopy(network.config), trust_remote_code=False)
        setattr(model, model.base_model_prefix, network)
        model.classifier = nn.Identity()
        read = model.eval()(**_arguments(network, image)).logits
        return None if read.is_meta else read.flatten(1)
    return None


def _encode_as_before(network: Any, images: Tensor) -> Tensor:
    """For `legacy`. It took any pooler but DINO's, and every token but the first for a patch."""
    outputs = replace(_outputs(network, images), leading=1)
    if network.config.model_type.startswith("dinov"):
        outputs.pooled = None
    return outputs.pool(outputs.offered()[0])
