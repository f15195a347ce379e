"""Any image model of timm, transformers or open_clip as one kind of module: images in, a vector of features out."""

import re
from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import lora
from fairtrial.models.libraries import library_of
from fairtrial.models.normalisation import RGB
from fairtrial.models.pooling import probe_image
from fairtrial.models.settings import Pretrained
from fairtrial.training.convolutions import guard_convolutions

BLOCK = re.compile(r"Block|Layer|Bottleneck|Residual|MBConv")


class ImageEncoder(nn.Module):
    """`width` is the number of features, and `statistics` the mean and SD by which its images are normalised.

    It takes red, green and blue, and gives its network the channels that that was trained on.
    """

    mix: Tensor | None

    def __init__(self, settings: Pretrained, size: int) -> None:
        super().__init__()
        library = library_of(settings)
        self.size = size
        self._fixed: list[nn.Module] = []
        try:
            normalisation = library.normalisation()
            self.statistics = normalisation.mean, normalisation.sd
            mix = None if normalisation.mix == RGB else torch.tensor(normalisation.mix)[:, :, None, None]
            self.register_buffer("mix", mix, persistent=False)
            self.network, self._encode = library.build(size)
            guard_convolutions(self.network)
            with torch.no_grad():
                first, second = (self.eval()(probe_image(size)) for _ in range(2))
        except (RuntimeError, AssertionError, TypeError, ValueError, OSError) as error:
            cause = " ".join(str(error).split())[:400]
            hint = " If its authors build it with arguments, give those as `options`." * ("size mismatch" in cause)
            raise UserError(f"{settings.model} cannot be loaded for images of {size} px: {cause}{hint}") from None
        if not torch.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True):
            raise UserError(
                f"{settings.model} gives other features on a second pass over one image, so its scores would be "
                "partly random. Turn its masking or noise off under `options`, or choose another model"
            )
        self.width = first.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        if self.mix is not None:
            images = (images[:, None] * self.mix).sum(2)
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
        """Freeze every weight and statistic, and add low-rank adapters."""
        lora.adapt(self.network, settings, lambda: self.eval()(probe_image(self.size)))
        self._fixed = [layer for layer in self.network.modules() if getattr(layer, "track_running_stats", False)]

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
