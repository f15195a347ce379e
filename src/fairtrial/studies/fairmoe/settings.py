"""The settings of a Fair-MoE arm. The defaults give fine-tuned CLIP."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fairtrial.settings import Settings
from fairtrial.training.settings import Arm, Augment
from fairtrial.weights import Weights

Layer = Literal["embedding_image", "embedding_text", "feature_image", "feature_text"]
LAYERS: tuple[Layer, ...] = ("embedding_image", "embedding_text", "feature_image", "feature_text")


class Backbone(Settings):
    """An open_clip model, or else two separately pretrained towers with new projections."""

    clip: str | None = None  # an open_clip architecture, such as ViT-B-16
    pretrained: str | None = None  # an open_clip tag, such as openai
    checkpoint: Weights | None = None  # in place of a tag
    random: bool = False  # no pretrained weights at all
    shape: dict[Literal["vision_cfg", "text_cfg"], dict[str, int]] = Field(default={})  # changes to the architecture

    image: Weights | None = None  # a DINOv2 model
    text: Weights | None = None  # a BERT model
    tokens: Annotated[int, Field(ge=4)] = 32
    scale: PositiveFloat = 14.0  # of the logits; CLIP brings its own

    width: PositiveInt | None = None  # of the shared features; by default CLIP's own, or else 128
    frozen_trunk: bool = False  # train only what follows the last attention, on cached activations
    recompute: bool = False  # activation checkpointing: the same result in less memory and more time

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        sources = bool(self.pretrained) + bool(self.checkpoint) + self.random
        if self.clip is None:
            if not (self.image and self.text) or sources or self.shape:
                raise ValueError("give `clip` with its weights, or else `image` and `text`")
        elif self.image or self.text:
            raise ValueError("`clip` excludes `image` and `text`")
        elif sources != 1:
            raise ValueError("`clip` needs exactly one of `pretrained`, `checkpoint` and `random: true`")
        return self


class Experts(Settings):
    layers: list[Layer] = Field(default=[])
    count: PositiveInt = 10
    top: PositiveInt = 3
    capacity: PositiveFloat | None = 0.8  # null: no limit
    feature_count: PositiveInt | None = None  # by default, one per group
    feature_top: PositiveInt | None = None  # by default, all
    drop: Literal["weakest", "random"] = "weakest"  # which tokens a full expert turns away
    dense: bool = False  # one MLP with as many parameters in place of each layer
    # Where the released code departs from the paper:
    capacity_tokens: PositiveInt | None = None  # 197, whatever the real count
    relu: bool = False
    subtract_input: bool = False
    copy_block: Annotated[int, Field(ge=0)] | None = None  # 11, even where that is not the last
    untrained: list[Layer] = Field(default=[])  # feature_image is missing from its optimiser

    @model_validator(mode="after")
    def _enough_experts(self) -> Self:
        if self.top > self.count:
            raise ValueError("top cannot exceed count")
        return self


class Variance(Settings):
    weight: NonNegativeFloat = 0
    layers: list[Layer] = Field(default=list(LAYERS))
    form: Literal["per_expert", "averaged"] = "per_expert"  # the released code averages over experts first
    reward: bool = False  # the released code also rewards variance


class Sinkhorn(Settings):
    weight: NonNegativeFloat = 0
    form: Literal["paper", "official"] = "paper"
    blur: PositiveFloat = 1e-4


class FairMoe(Arm):
    backbone: Backbone
    prompts: Annotated[list[str], Field(min_length=2)]  # one per class, in the cohort's order
    objective: Literal["contrastive", "zero_shot", "linear_probe"] = "contrastive"
    text: Literal["notes", "prompts"] = "notes"  # what an image is paired with in training
    note_characters: PositiveInt = 180
    scaled_scores: bool = False  # multiply cosines by the logit scale before the softmax; the official code does not
    experts: Experts = Experts()
    variance: Variance = Variance()
    sinkhorn: Sinkhorn = Sinkhorn()
    group_batch: Annotated[int, Field(ge=2)] = 32
    shuffle_groups: bool = False
    epoch_scores: bool = False  # keep each epoch's scores, to show what choosing the epoch on test data would give

    def variance_layers(self) -> list[Layer]:
        gated = self.experts.layers if self.variance.weight and not self.experts.dense else []
        return [layer for layer in LAYERS if layer in gated and layer in self.variance.layers]

    def trains(self) -> bool:
        return super().trains() and self.objective != "zero_shot"

    def needs_groups(self) -> bool:
        per_group = self.experts.feature_count is None and any("feature" in layer for layer in self.experts.layers)
        return super().needs_groups() or per_group or bool(self.sinkhorn.weight or self.variance_layers())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.objective != "contrastive" and (self.experts.layers or self.sinkhorn.weight):
            raise ValueError(f"{self.objective} takes no experts and no Sinkhorn term")
        if self.backbone.frozen_trunk and self.train.augment != Augment():
            raise ValueError("a frozen trunk's activations are cached, so it takes no augmentation")
        return self
