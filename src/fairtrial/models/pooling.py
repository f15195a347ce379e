"""From a network's tokens or maps to one vector for each image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairtrial.models.settings import Pooling


def probe_image(size: int, channels: int = 3) -> Tensor:
    """Fixed noise, which uses up none of a run's random numbers."""
    return torch.randn(1, channels, size, size, generator=torch.Generator().manual_seed(0))


@dataclass
class Outputs:
    tokens: Tensor  # (batch, tokens, width), or maps of (batch, width, rows, columns)
    leading: int  # the tokens that are no patches: a class token, and registers
    pooled: Tensor | None = None  # by the network itself

    def offered(self) -> list[Pooling]:
        """The first is the default, where the model's library has no opinion."""
        of_tokens: list[Pooling] = ["cls_mean", "cls", "mean"] if self.tokens.ndim == 3 and self.leading else ["mean"]
        return of_tokens if self.pooled is None else ["pooler", *of_tokens]

    def pool(self, pooling: Pooling) -> Tensor:
        if pooling not in self.offered():
            raise ValueError(f"it offers no `pooling: {pooling}`, but only {', '.join(['own', *self.offered()])}")
        if pooling == "pooler":
            assert self.pooled is not None
            return self.pooled.flatten(1)
        if self.tokens.ndim == 4:
            return self.tokens.mean((2, 3))
        if pooling == "cls":
            return self.tokens[:, 0]
        patches = self.tokens[:, self.leading :].mean(1)
        return patches if pooling == "mean" else torch.cat([self.tokens[:, 0], patches], 1)
