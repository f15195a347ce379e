"""Which network an arm starts from. This stands alone, so that frozen features do not depend on other settings."""

import json
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from fairtrial.config.settings import Precision
from fairtrial.models.weights import Weights
from fairtrial.storage.digests import digest

OPEN_CLIP = "open_clip:"
Pooling = Literal["own", "pooler", "cls", "mean", "cls_mean"]
# For red, green and blue, or one for all, on the scale of 0 to 1.
Means = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1, max_length=3)]
Sds = Annotated[list[PositiveFloat], Field(min_length=1, max_length=3)]
# Besides the weights, these decide what a model makes of an image.
READING = {"options", "prefix", "mean", "sd", "pooling", "legacy"}


def require_both(mean: list[float] | None, sd: list[float] | None) -> None:
    if (mean is None) != (sd is None) or 2 in (len(mean or []), len(sd or [])):
        raise ValueError("give both `mean` and `sd`, each as a list of one or three numbers")


class ImageWeights(Weights):
    GO_WITH: ClassVar[dict[str, set[str]]] = {"model": {"mean", "sd"}}

    mean: Means | None = None  # of red, green and blue, from 0 to 1, in place of the usual one
    sd: Sds | None = None

    @model_validator(mode="after")
    def _has_both(self) -> Self:
        require_both(self.mean, self.sd)
        return self


class Pretrained(ImageWeights):
    """`model` is a timm or Hugging Face name, `open_clip:NAME:TAG`, or a local folder or file."""

    GO_WITH: ClassVar[dict[str, set[str]]] = {"model": {"revision", "architecture", "pretrained", *READING}}

    architecture: str | None = None  # of a local file: a timm name, or `open_clip:NAME:TAG`
    pretrained: bool = True  # false: random weights
    precision: Precision = "float32"  # while it is frozen; `train.precision` is that of training
    options: dict[str, Any] = Field(default={})  # of its constructor, such as `init_values`
    prefix: str | None = None  # of the weights' names, where a checkpoint holds several such networks
    pooling: Pooling = "own"  # which of its outputs are the features
    legacy: bool = False  # load, normalise and pool as for model files of formats 1 and 2

    def __hash__(self) -> int:
        return hash((self.model, self.revision))

    def at_revision(self, revision: str | None) -> Self:
        """As a saved model was trained: `main` may have moved since."""
        return self.model_copy(update={"revision": revision}) if revision else self

    def config_beside(self) -> Path | None:
        """The config that its library saved with a single file."""
        if self.architecture is None or self.legacy:
            return None
        if self.architecture.startswith(OPEN_CLIP):
            return self.file_if_there("open_clip_config.json")
        file = self.file_if_there("config.json")
        with self.reading():
            fits = file and json.loads(file.read_bytes()).get("architecture") == self.architecture.partition(".")[0]
        return file if fits else None

    def checksum(self) -> str:
        checksum, config = super().checksum(), self.config_beside()
        return "sha-" + digest(checksum, config.read_text())[:12] if config else checksum

    @field_validator("options")
    @classmethod
    def _plain_values(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name, value in options.items():
            if not all(isinstance(one, int | float | str) for one in (value if isinstance(value, list) else [value])):
                raise ValueError(f"'{name}' must be a number, a word, true or false, or a list of those")
        return options

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.is_file != (self.architecture is not None):
            raise ValueError("a file of weights needs its `architecture`, such as resnet18, and no other model does")
        return self
