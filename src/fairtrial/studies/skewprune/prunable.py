"""Places where units can be physically removed: a convolution's channels, patch channels, attention heads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.studies.skewprune.settings import Kind


@dataclass
class PrunableLayer:
    name: str
    kind: Kind
    tap: nn.Module  # its output is the units' maps, (batch, units, height, width)
    source: nn.Module  # the same before normalisation and activation
    filters: Callable[[], Tensor]  # each unit's weights, (units, n)
    shrink: Callable[[Tensor], None]  # keeps the units at these positions

    @property
    def units(self) -> int:
        return len(self.filters())


def keep_outputs(layer: Any, positions: Tensor) -> None:
    for name in ("weight", "bias", "running_mean", "running_var"):
        _select(layer, name, 0, positions)
    _resize(layer, ("out_channels", "out_features", "num_features"), len(positions))


def keep_inputs(layer: Any, positions: Tensor) -> None:
    _select(layer, "weight", 1, positions)
    _resize(layer, ("in_channels", "in_features"), len(positions))


def spans(positions: Tensor, length: int) -> Tensor:
    """Where unit c owns the columns c * length to (c + 1) * length - 1."""
    return (positions[:, None] * length + torch.arange(length, device=positions.device)).flatten()


def _select(layer: nn.Module, name: str, dim: int, positions: Tensor) -> None:
    if (old := getattr(layer, name, None)) is not None:
        new = old.detach().index_select(dim, positions)
        setattr(layer, name, nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new)


def _resize(layer: nn.Module, names: tuple[str, ...], size: int) -> None:
    for name in names:
        if hasattr(layer, name):
            setattr(layer, name, size)


def prunable_channels(name: str, conv: nn.Conv2d, norm: nn.Module | None, tap: nn.Module, reader: Any) -> PrunableLayer:
    """`reader` is the next convolution, or a linear layer on the flattened maps."""
    length = reader.weight.shape[1] // conv.out_channels

    def shrink(positions: Tensor) -> None:
        for layer in filter(None, (conv, norm)):
            keep_outputs(layer, positions)
        keep_inputs(reader, spans(positions, length))

    return PrunableLayer(name, "channels", tap, conv, lambda: conv.weight.detach().flatten(1), shrink)


class PaddedProjection(nn.Module):
    """The patch projection. Kept channels stay at their places and zeros fill the rest, as the residual path needs."""

    places: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.width = conv, conv.out_channels
        self.register_buffer("places", torch.arange(self.width), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.conv(images)
        if len(self.places) == self.width:
            return maps
        return maps.new_zeros(len(maps), self.width, *maps.shape[2:]).index_copy(1, self.places, maps)

    def prunable(self) -> PrunableLayer:
        def shrink(positions: Tensor) -> None:
            keep_outputs(self.conv, positions)
            self.places = self.places[positions]

        return PrunableLayer(
            "patch embedding", "patches", self.conv, self.conv, lambda: self.conv.weight.detach().flatten(1), shrink
        )


class Heads(nn.Module):
    """Self-attention whose inner width is free of the model's, and whose maps can be read."""

    def __init__(self, qkv: nn.Linear, proj: nn.Linear, heads: int) -> None:
        super().__init__()
        self.qkv, self.proj, self.size = qkv, proj, proj.in_features // heads
        self.maps = nn.Identity()

    def forward(self, tokens: Tensor, **_: Any) -> Tensor:
        q, k, v = (
            self.qkv(tokens).unflatten(2, (3, -1, self.size)).permute(2, 0, 3, 1, 4)
        )  # (batch, heads, tokens, size)
        if self.maps._forward_hooks:  # the fused kernel never forms the maps
            mixed = self.maps((q * self.size**-0.5 @ k.transpose(2, 3)).softmax(3)) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v)
        return self.proj(mixed.transpose(1, 2).flatten(2))

    def prunable(self, name: str) -> PrunableLayer:
        def filters() -> Tensor:
            inputs = self.qkv.weight.detach().unflatten(0, (3, -1, self.size)).transpose(0, 1).flatten(1)
            outputs = self.proj.weight.detach().T.unflatten(0, (-1, self.size)).flatten(1)
            return torch.cat([inputs, outputs], 1)

        def shrink(positions: Tensor) -> None:
            columns, inner = spans(positions, self.size), self.proj.in_features
            keep_outputs(self.qkv, torch.cat([columns + third * inner for third in range(3)]))
            keep_inputs(self.proj, columns)

        return PrunableLayer(name, "heads", self.maps, self.maps, filters, shrink)
