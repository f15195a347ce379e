"""Which pretrained towers an arm starts from. These stand alone, as the key of their frozen outputs rests on them."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from fairtrial.config.settings import Precision, Settings
from fairtrial.models.settings import Means, Sds, require_both
from fairtrial.models.weights import Weights


class Backbone(Settings):
    """An open_clip model, or else two separately pretrained towers with new projections."""

    CHOICES = (
        ({"clip", "pretrained", "checkpoint", "random", "shape", "activation"}, {"image", "text"}),
        ({"pretrained"}, {"checkpoint"}, {"random"}),
    )

    GO_WITH: ClassVar[dict[str, set[str]]] = {
        key: {"mean", "sd"} for key in ("clip", "pretrained", "checkpoint", "image")
    }

    clip: str | None = None  # an open_clip architecture, such as ViT-B-16
    pretrained: str | None = None  # an open_clip tag, such as openai
    checkpoint: Weights | None = None  # in place of a tag
    random: bool = False  # no pretrained weights at all
    shape: dict[Literal["vision_cfg", "text_cfg"], dict[str, int]] = Field(default={})  # changes to the architecture

    image: Weights | None = None  # a DINOv2 model
    text: Weights | None = None  # a BERT model
    max_tokens: Annotated[int, Field(ge=4)] = 32
    logit_scale: PositiveFloat = 14.0  # CLIP brings its own

    width: PositiveInt | None = None  # of the shared features; by default CLIP's own, or else 128
    frozen_trunk: bool = False  # train only what follows the last attention, on cached activations
    gradient_checkpointing: bool = False  # less memory and more time
    precision: Precision = "float32"  # of the frozen image trunk
    activation: Literal["gelu", "quick_gelu"] | None = None  # CLIP's; by default as its weights' tag or config says
    mean: Means | None = None  # of red, green and blue, from 0 to 1; by default the image tower's own
    sd: Sds | None = None

    def trunks(self) -> dict[str, Any]:
        """The settings on which the outputs of the frozen trunks depend."""
        unread = {"frozen_trunk", "gradient_checkpointing", "scale"} | (set() if self.clip else {"width"})
        return self.model_dump(mode="json", exclude=unread)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        require_both(self.mean, self.sd)
        sources = bool(self.pretrained) + bool(self.checkpoint) + self.random
        if self.clip is None:
            if not (self.image and self.text) or sources or self.shape or self.activation:
                raise ValueError("give `clip` with its weights, or else `image` and `text`")
        elif self.image or self.text:
            raise ValueError("`clip` excludes `image` and `text`")
        elif sources != 1:
            raise ValueError("`clip` needs exactly one of `pretrained`, `checkpoint` and `random: true`")
        if self.precision != "float32" and not self.frozen_trunk:
            raise ValueError("this `precision` is that of a `frozen_trunk`; training has `train.precision`")
        return self
