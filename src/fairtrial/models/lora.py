"""Low-rank adaptation (Hu et al. 2022). It imports no numerical library until it is applied."""

from typing import TYPE_CHECKING

from pydantic import PositiveFloat, PositiveInt

from fairtrial.config.settings import Settings

if TYPE_CHECKING:
    from torch import nn


class Lora(Settings):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16


def adapt(network: "nn.Module", settings: Lora) -> None:
    """Freeze the network, and give its linear layers and convolutions adapters that are trained."""
    from peft import LoraConfig, inject_adapter_in_model
    from torch import nn

    layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    inject_adapter_in_model(LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=layers), network)
