"""A client's model: image features, joined to a reduced side vector, into one linear layer."""

from typing import Any

import torch
from torch import Tensor, nn

from fairtrial.models.resnet import create_resnet
from fairtrial.models.starting import require_usual
from fairtrial.studies.fedmme.settings import ClientNetwork, FedMme
from fairtrial.training.pixels import IMAGENET


class CentredLinear(nn.Linear):
    """Its output is zero on average over the cases that it was centred on, whatever its weights."""

    centre: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        self.register_buffer("centre", torch.zeros(inputs))

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(vectors - self.centre)


def backbone(settings: ClientNetwork, pretrained: bool = True) -> Any:
    channels = tuple(max(1, round(full * settings.width)) for full in (64, 128, 256, 512))
    model = create_resnet(settings.name, settings.weights if pretrained else None, 0, channels=channels)
    if pretrained:
        require_usual(settings.weights, IMAGENET)
    if settings.small_stem:
        model.conv1, model.maxpool = nn.Conv2d(3, model.bn1.num_features, 3, padding=1, bias=False), nn.Identity()
    return model


class Fusion(nn.Module):
    def __init__(self, settings: FedMme, classes: int, side_width: int, pretrained: bool = True) -> None:
        super().__init__()
        # The image part is made first, so that it starts the same with and without a side input.
        self.vision = backbone(settings.backbone, pretrained) if settings.vision else None
        image_width = self.vision.num_features if self.vision else 0
        start = nn.Linear(image_width, classes) if self.vision else None
        linear = CentredLinear if settings.side.centred else nn.Linear
        self.reduce = linear(side_width, settings.side.width) if side_width else None
        self.head = nn.Linear(image_width + (settings.side.width if side_width else 0), classes)
        if start:
            self.head.weight.data[:, :image_width], self.head.bias.data[:] = start.weight.data, start.bias.data
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, images: Tensor | None, side: Tensor | None = None) -> Tensor:
        parts = [part(inputs) for part, inputs in ((self.vision, images), (self.reduce, side)) if part is not None]
        return torch.cat(parts, 1)

    def forward(self, images: Tensor | None, side: Tensor | None = None) -> Tensor:
        return self.head(self.features(images, side))
