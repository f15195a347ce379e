"""timm's ResNets, with weights at a pinned revision."""

from typing import Any

from safetensors.torch import load_file

from fairtrial.errors import UserError
from fairtrial.settings import suggest
from fairtrial.weights import Weights


def create_resnet(name: str, weights: Weights | None, classes: int, **options: Any) -> Any:
    """The last layer is always new. With 0 classes the model returns its pooled features."""
    import timm

    if name not in (known := timm.list_models(module="resnet")):
        raise UserError(f"timm has no ResNet '{name}' ({suggest(name, known)})")
    model: Any = timm.create_model(name, num_classes=classes, **options)
    if weights:
        state = {key: value for key, value in load_file(weights.file("model.safetensors")).items() if key[:3] != "fc."}
        try:
            model.load_state_dict(state | {f"fc.{key}": value for key, value in model.fc.state_dict().items()})
        except RuntimeError as error:
            raise UserError(f"{weights.model} does not fit timm's {name}: {str(error)[:400]}") from None
    return model
