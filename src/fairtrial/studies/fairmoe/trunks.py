"""A library's tower in parts: the trunk up to its last attention, and what follows. Shapes are as in `towers`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


class Trunk(nn.Module):
    """A library's model as far as the input of `tap`: images or token ids -> (B, T, D).

    The library runs its own forward pass, so none of its private methods is needed. What follows the tap has been
    taken out of it, and costs nothing.
    """

    def __init__(self, model: nn.Module, tap: nn.Module | None, call: Callable[[Any, Tensor], Any]) -> None:
        super().__init__()
        self.model, self.call, self.tap = model, call, [tap]  # in a list, so that it is not registered twice

    def forward(self, inputs: Tensor) -> Tensor:
        if self.tap[0] is None:  # an uncut tower has its feature as its only token
            return self.call(self.model, inputs)[:, None]
        seen: list[Tensor] = []
        with self.tap[0].register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            self.call(self.model, inputs)
        return seen[0]


@dataclass
class Parts:
    """feature = head(x + scale(mlp(norm(x)))) at the pooled token, where x is the trunk's output."""

    trunk: Trunk
    norm: nn.Module
    mlps: list[nn.Sequential]  # of every block; the last one is the tower's. Empty if the tower is uncut
    scale: nn.Module
    head: nn.Module
    blocks: list[nn.Module]  # the trunk's uncut blocks
    pooled: Callable[[Tensor], Tensor] | None = None  # token ids -> (B,) positions; by default 0


def take(owner: nn.Module, name: str) -> Any:
    """Move a submodule out of a library's model, and leave an identity in its place."""
    module = getattr(owner, name)
    setattr(owner, name, nn.Identity())
    return module
