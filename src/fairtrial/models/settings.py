"""Which network an arm starts from. This stands alone, so that frozen features do not depend on other settings."""

from typing import ClassVar, Self

from pydantic import model_validator

from fairtrial.config.settings import Precision
from fairtrial.models.weights import Weights


class Pretrained(Weights):
    """`model` is a timm or Hugging Face name, `open_clip:NAME:TAG`, or a local folder or safetensors file."""

    GO_WITH: ClassVar[dict[str, set[str]]] = {"model": {"revision", "architecture", "pretrained"}}

    architecture: str | None = None  # of a local file: a timm name, or `open_clip:NAME:TAG`
    pretrained: bool = True  # false: random weights
    precision: Precision = "float32"  # while it is frozen; `train.precision` is that of training

    def at_revision(self, revision: str | None) -> Self:
        """As a saved model was trained: `main` may have moved since."""
        return self.model_copy(update={"revision": revision}) if revision else self

    @model_validator(mode="after")
    def _file_has_architecture(self) -> Self:
        if self.is_file != (self.architecture is not None):
            raise ValueError("a .safetensors file needs its `architecture`, such as resnet18, and no other model does")
        return self
