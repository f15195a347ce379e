"""timm's ResNets, with weights at a pinned revision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.models.loading import fill
from fairtrial.models.weights import Weights
from fairtrial.training.convolutions import guard_convolutions


class _Conv3x3(nn.Conv2d):
    """On a 1x1 map only the centre tap meets a pixel. At 28 px that is the whole last stage, and most of the time."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] == (1, 1):
            return F.linear(maps.flatten(1), self.weight[:, :, 1, 1], self.bias)[:, :, None, None]
        count, channels, height, width = maps.shape
        down, across = self.stride
        if (
            maps.is_cpu
            and self.dilation == (1, 1)
            and channels >= 128
            and count * height * width <= 512 * down * across
        ):
            # For so few positions, oneDNN spends longer on reordering the weights than one matrix product takes.
            padded = F.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
            taps = [padded[:, y : y + height : down, x : x + width : across] for y in range(3) for x in range(3)]
            return F.linear(torch.cat(taps, 3), self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(
                0, 3, 1, 2
            )
        return super().forward(maps)


class _Taps(nn.Module):
    """A 3x3 convolution that turns a side x side map into one value, as a linear layer of the taps that meet it."""

    def __init__(self, whole: _Conv3x3, side: int) -> None:
        super().__init__()
        self.window = whole.weight.data[:, :, 1 : 1 + side, 1 : 1 + side]  # a view, to write back through
        self.weight, self.bias = nn.Parameter(self.window.flatten(1).contiguous().clone()), whole.bias

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] != self.window.shape[2:]:
            raise UserError("at 32 px or less the network trains on images of the trial's `image_size` alone")
        return F.linear(maps.flatten(1), self.weight, self.bias)[:, :, None, None]


@contextmanager
def live_taps(network: nn.Module, size: int) -> Iterator[None]:
    """In here the network takes images of `size` alone, and lacks the taps that meet only padding.

    At 28 px those are over half of ResNet-18's weights. They change no output, but would cost gradients and optimiser
    steps. They come back as they were.
    """
    sides: dict[nn.Module, int] = {}
    layers = {name: one for name, one in network.named_modules() if type(one) is _Conv3x3 and one.dilation == (1, 1)}
    with ExitStack() as probe, torch.no_grad():
        probe.callback(network.train, network.training)
        for layer in layers.values():
            probe.enter_context(layer.register_forward_pre_hook(lambda own, maps: sides.update({own: maps[0].size(2)})))
        network.eval()(next(network.parameters()).new_zeros(1, 3, size, size))
    cut = {name: _Taps(one, sides[one]) for name, one in layers.items() if sides[one] <= min(one.stride[0], 2)}
    for name, taps in cut.items():
        network.set_submodule(name, taps)
    try:
        yield
    finally:
        for name, taps in cut.items():
            taps.window.copy_(taps.weight.data.view_as(taps.window))
            network.set_submodule(name, layers[name].train(taps.training))


def create_resnet(name: str, weights: Weights | None, classes: int, **options: Any) -> Any:
    """The last layer is always new. With 0 classes the model returns its pooled features."""
    import timm

    if name not in (known := timm.list_models(module="resnet")):
        raise UserError(f"timm has no ResNet '{name}' ({suggest(name, known)})")
    model: Any = timm.create_model(name, num_classes=classes, **options)
    for layer in model.modules():
        plain = type(layer) is nn.Conv2d and layer.groups == 1
        if plain and (layer.kernel_size, layer.padding) == ((3, 3), (1, 1)):
            layer.__class__ = _Conv3x3
    guard_convolutions(model)
    if weights:
        fill(model, weights, head="fc")
    return model
