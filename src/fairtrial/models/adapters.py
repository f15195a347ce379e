"""Put low-rank adapters into any network."""

import math
import re
from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from fairtrial.config.errors import UserError

Place = tuple[str, str]  # the names of a layer, and of its weight


class LowRankUpdate(nn.Module):
    """The same adapter as peft's, added to a weight and not to a layer's output."""

    def __init__(self, weight: Tensor, rank: int, alpha: float) -> None:
        super().__init__()
        self.lora_A = nn.Parameter(nn.init.kaiming_uniform_(weight.new_empty(rank, weight[0].numel()), math.sqrt(5)))
        self.lora_B = nn.Parameter(weight.new_zeros(len(weight), rank))
        self.scale = alpha / rank

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.scale * (self.lora_B @ self.lora_A).view(weight.shape)


def add_adapters(network: nn.Module, rank: int, alpha: float, one_pass: Callable[[], Tensor]) -> None:
    """peft wraps a layer's call. Attention often reads a weight without one, which would pass the adapter by."""
    from peft import LoraConfig, inject_adapter_in_model

    places, called = _weights_in_use(network, one_pass)
    if not places:
        raise UserError("`mode: lora` finds no linear layer or convolution in this model: choose another `mode`")
    layers = dict(network.named_modules())
    wrapped = [name for name, _ in places if layers[name] in called and _is_plain(layers[name])]
    network.requires_grad_(False)
    if wrapped:
        names = "|".join(map(re.escape, wrapped))  # a list would match the ends of other names too
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=alpha, target_modules=names), network)  # type: ignore[arg-type]
    for name, weight in places:
        if name not in wrapped:
            register_parametrization(layers[name], weight, LowRankUpdate(getattr(layers[name], weight), rank, alpha))


def _weights_in_use(network: nn.Module, one_pass: Callable[[], Tensor]) -> tuple[list[Place], set[nn.Module]]:
    """The matrices on which the features depend, and the layers that are called. Depthwise kernels are too small."""
    weights: dict[Place, Tensor] = {}
    called: set[nn.Module] = set()
    with ExitStack() as hooks, torch.enable_grad():
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.weight.shape[1] > 1):
                weights[name, "weight"] = layer.weight.requires_grad_()
                hooks.enter_context(layer.register_forward_pre_hook(lambda own, _: called.add(own)))
            elif isinstance(fused := getattr(layer, "in_proj_weight", None), nn.Parameter):
                weights[name, "in_proj_weight"] = fused.requires_grad_()
        gradients = torch.autograd.grad(one_pass().sum(), [*weights.values()], allow_unused=True) if weights else ()
    return [place for place, gradient in zip(weights, gradients, strict=True) if gradient is not None], called


def _is_plain(layer: nn.Module) -> bool:
    """Whether peft's adapter has the layer's geometry. A subclass may pad or standardise in its own way."""
    if type(layer) is nn.Conv2d:
        return (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
    return type(layer) is nn.Linear
