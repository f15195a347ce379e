"""What an image encoder asks of a model's library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.models.normalisation import Normalisation
from fairtrial.models.settings import Pretrained
from fairtrial.models.weights import Weights

Encode = Callable[[Any, Tensor], Tensor]  # (network, images) -> (batch, width)


@dataclass
class Library(ABC):
    settings: Pretrained
    architecture: str  # "" if the files say
    weights: Weights | None

    @abstractmethod
    def own_size(self) -> int | None: ...

    @abstractmethod
    def normalisation(self) -> Normalisation: ...

    @abstractmethod
    def build(self, size: int) -> tuple[nn.Module, Encode]:
        """The network without its head, and how to get features from it."""

    def require_options_among(self, known: Collection[str]) -> None:
        """Options come with a stranger's model file too, so they may shape a network and do nothing else."""
        for name in self.settings.options:
            if name not in known:
                raise UserError(f"{self.settings.model} has no option '{name}' ({suggest(name, sorted(known))})")
