"""Keep any network clear of a fault in torch's CPU convolutions."""

import torch.nn.functional as F
from torch import Tensor, nn


class _Strided1x1(nn.Conv2d):
    """With a stride and under 16 channels, oneDNN overruns a buffer: wrong gradients or a crash (its issue 6035)."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.size(1) < 16:
            return F.conv2d(maps[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias)
        return super().forward(maps)


def guard_convolutions(model: nn.Module) -> None:
    for layer in model.modules():
        plain = type(layer) is nn.Conv2d and layer.groups == 1
        if plain and (layer.kernel_size, layer.padding) == ((1, 1), (0, 0)) and layer.stride != (1, 1):
            layer.__class__ = _Strided1x1
