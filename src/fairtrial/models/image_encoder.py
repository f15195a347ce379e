"""Any image model of timm, transformers or open_clip as one kind of module: images in, a vector of features out."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import loading, lora
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import Origin, origin
from fairtrial.training.convolutions import guard_convolutions
from fairtrial.training.pixels import Colour

Statistics = tuple[Colour, Colour]
Encode = Callable[[Any, Tensor], Tensor]  # (network, images) -> (batch, width)
Built = tuple[nn.Module, Encode, Statistics]
BLOCK = re.compile(r"Block|Layer|Bottleneck|Residual|MBConv")


class ImageEncoder(nn.Module):
    """`width` is the number of features, and `statistics` the mean and SD by which its images are normalised."""

    def __init__(self, settings: Pretrained, size: int) -> None:
        super().__init__()
        found = origin(settings)
        build = {"timm": _timm, "transformers": _transformers, "open_clip": _open_clip}[found.library]
        self._fixed: list[nn.Module] = []
        try:
            self.network, self._encode, self.statistics = build(found, settings, size)
            guard_convolutions(self.network)
            with torch.no_grad():
                self.width = self.eval()(torch.zeros(1, 3, size, size)).shape[1]
        except (RuntimeError, AssertionError, TypeError, ValueError, OSError) as error:
            raise UserError(f"{settings.model} cannot be loaded for images of {size} px: {error}") from None

    def forward(self, images: Tensor) -> Tensor:
        return self._encode(self.network, images)

    def train_only_last(self, count: int) -> None:
        """Freeze all that comes before the last `count` blocks."""
        blocks = list(_blocks(self.network))
        if count > len(blocks):
            raise UserError(f"`blocks` is {count}, but the model has {len(blocks)}: lower it, or use `mode: full`")
        layers = list(self.network.modules())
        self._fixed = layers[: layers.index(blocks[-count])]
        for layer in self._fixed:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)

    def train_only_adapters(self, settings: lora.Lora) -> None:
        lora.adapt(self.network, settings)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._fixed:  # a frozen batch norm must keep its statistics too
            layer.training = False
        return self


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost members of a network's lists that are named as blocks are."""
    for child in module.children():
        listed = isinstance(module, nn.Sequential | nn.ModuleList)
        if listed and BLOCK.search(type(child).__name__) and list(child.children()):
            yield child
        else:
            yield from _blocks(child)


def _timm(found: Origin, settings: Pretrained, size: int) -> Built:
    network = loading.timm_network(found.architecture, found.weights, size, pretrained=settings.pretrained)
    return network, nn.Module.__call__, (network.pretrained_cfg["mean"], network.pretrained_cfg["std"])


def _transformers(found: Origin, settings: Pretrained, size: int) -> Built:
    assert found.weights
    processor = loading.from_transformers("AutoImageProcessor", found.weights)
    whole = loading.transformers_network(found.weights, pretrained=settings.pretrained)
    network = getattr(whole, "vision_model", whole)
    takes = inspect.signature(network.forward).parameters
    options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}

    def encode(model: Any, images: Tensor) -> Tensor:
        output = model(pixel_values=images, **options)
        pooled, tokens = output.get("pooler_output"), output.last_hidden_state
        if pooled is not None and not model.config.model_type.startswith("dinov"):
            return pooled.flatten(1)
        if tokens.ndim == 4:  # (batch, width, rows, columns)
            return tokens.mean((2, 3))
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)  # as DINOv2's own linear classifier reads them

    if not getattr(processor, "do_normalize", False):
        return network, encode, ((0, 0, 0), (1, 1, 1))
    return network, encode, (processor.image_mean, processor.image_std)


def _open_clip(found: Origin, settings: Pretrained, size: int) -> Built:
    import open_clip

    architecture, _, tag = found.architecture.partition(":")
    published = open_clip.get_pretrained_cfg(architecture, tag)
    quick_gelu = bool(published.get("quick_gelu"))  # OpenAI's weights were trained with it
    model = loading.open_clip_network(architecture, found.weights, size, quick_gelu=quick_gelu)
    preprocess = model.visual.preprocess_cfg | published
    return model.visual, nn.Module.__call__, (preprocess["mean"], preprocess["std"])
