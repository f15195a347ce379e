"""Low-rank adaptation (Hu et al. 2022). It imports no numerical library until it is applied."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import PositiveFloat, PositiveInt

from fairtrial.config.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn


class Lora(Settings):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16  # an adapter's output is scaled by `alpha` / `rank`


def adapt(network: "nn.Module", settings: Lora, one_pass: Callable[[], "Tensor"]) -> None:
    """Freeze the network, and give its linear layers and convolutions adapters that are trained."""
    from fairtrial.models.adapters import add_adapters

    add_adapters(network, settings.rank, settings.alpha, one_pass)
