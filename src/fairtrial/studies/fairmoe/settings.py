"""The settings of a Fair-MoE arm. The defaults give fine-tuned CLIP."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fairtrial.config.settings import Settings
from fairtrial.studies.fairmoe import checks, description
from fairtrial.studies.fairmoe.backbone_settings import Backbone
from fairtrial.training.augment import Augment
from fairtrial.training.checks import CohortFacts
from fairtrial.training.description import Description
from fairtrial.training.settings import Arm, Schedule

Layer = Literal["embedding_image", "embedding_text", "feature_image", "feature_text"]
LAYERS: tuple[Layer, ...] = ("embedding_image", "embedding_text", "feature_image", "feature_text")
LEAST_GRADIENT = 0.001  # a loss term whose share stays below this has not come into play
LEAST_REACH = 0.1  # nor has an expert layer that fewer of the pooled tokens reach


class Experts(Settings):
    layers: list[Layer] = Field(default=[])
    num_experts: PositiveInt = 10
    top_k: PositiveInt = 3
    capacity_factor: PositiveFloat | None = 0.8  # null: no limit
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
        if self.top_k > self.num_experts:
            raise ValueError("top_k cannot exceed num_experts")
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
    group_batch_size: Annotated[int, Field(ge=2)] = 32
    shuffle_groups: bool = False
    epoch_scores: bool = False  # keep each epoch's scores, to show what choosing the epoch on test data would give

    def variance_layers(self) -> list[Layer]:
        gated = self.experts.layers if self.variance.weight and not self.experts.dense else []
        return [layer for layer in LAYERS if layer in gated and layer in self.variance.layers]

    def trains(self) -> bool:
        return super().trains() and self.objective != "zero_shot"

    def converges(self) -> bool:
        """A probe is fitted to convergence, unless a method needs the training loop."""
        return self.objective == "linear_probe" and self.own is None and self.train.group_dro is None

    def validated_schedules(self) -> list[Schedule]:
        return [] if self.converges() else super().validated_schedules()

    def needs_groups(self) -> bool:
        per_group = self.experts.feature_count is None and any("feature" in layer for layer in self.experts.layers)
        return super().needs_groups() or per_group or bool(self.sinkhorn.weight or self.variance_layers())

    def class_count(self) -> int:
        return len(self.prompts)

    def architecture(self) -> Any:
        return [self.backbone, self.experts, self.objective]

    def columns(self) -> list[str]:
        return [*super().columns(), "note"]

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        yield from super().check(cohort)
        yield from checks.problems(self, cohort)

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        return description.describe(self, image_size, about)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.objective != "contrastive" and (self.experts.layers or self.sinkhorn.weight):
            raise ValueError(f"{self.objective} takes no experts and no Sinkhorn term")
        if self.backbone.frozen_trunk and self.train.augment != Augment():
            raise ValueError("a frozen trunk's activations are cached, so it takes no augmentation")
        return self
