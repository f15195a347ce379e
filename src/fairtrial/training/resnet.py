"""timm's ResNets, with weights at a pinned revision."""

from typing import Any

import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from fairtrial.errors import UserError
from fairtrial.settings import suggest
from fairtrial.weights import Weights


class _Conv3x3(nn.Conv2d):
    """On a 1x1 map only the centre tap meets a pixel. At 28 px that is the whole last stage, and most of the time."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] == (1, 1):
            return F.linear(maps.flatten(1), self.weight[:, :, 1, 1], self.bias)[:, :, None, None]
        return super().forward(maps)


def create_resnet(name: str, weights: Weights | None, classes: int, **options: Any) -> Any:
    """The last layer is always new. With 0 classes the model returns its pooled features."""
    import timm

    if name not in (known := timm.list_models(module="resnet")):
        raise UserError(f"timm has no ResNet '{name}' ({suggest(name, known)})")
    model: Any = timm.create_model(name, num_classes=classes, **options)
    for layer in model.modules():
        if type(layer) is nn.Conv2d and (layer.kernel_size, layer.padding, layer.groups) == ((3, 3), (1, 1), 1):
            layer.__class__ = _Conv3x3
    if weights:
        state = {key: value for key, value in load_file(weights.file("model.safetensors")).items() if key[:3] != "fc."}
        try:
            model.load_state_dict(state | {f"fc.{key}": value for key, value in model.fc.state_dict().items()})
        except RuntimeError as error:
            raise UserError(f"{weights.model} does not fit timm's {name}: {str(error)[:400]}") from None
    return model
