"""The settings of a SkewPrune arm. The defaults give the unpruned model with equal fine-tuning."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fairtrial.config.settings import Settings, Share
from fairtrial.models.settings import ImageWeights
from fairtrial.studies.skewprune import checks, description
from fairtrial.training.checks import CohortFacts
from fairtrial.training.description import Description
from fairtrial.training.settings import Arm, Schedule

Kind = Literal["channels", "patches", "heads"]
Rule = Literal["skewness", "random", "magnitude", "activation", "highest_skew", "snnl"]


class Vgg(Settings):
    family: Literal["vgg11"]
    width: PositiveFloat = 1
    batch_norm: bool = False
    pretrained: bool = False  # torchvision's IMAGENET1K_V1

    @model_validator(mode="after")
    def _full_width(self) -> Self:
        if self.pretrained and self.width != 1:
            raise ValueError("pretrained weights exist only at width 1")
        return self


class Resnet(Settings):
    family: Literal["resnet"]
    name: str = "resnet18"  # a timm ResNet
    weights: ImageWeights | None = None


class Vit(Settings):
    """The defaults are ViT-B/16."""

    family: Literal["vit"]
    patch_size: PositiveInt = 16
    width: PositiveInt = 768
    depth: PositiveInt = 12
    heads: PositiveInt = 12
    weights: ImageWeights | None = None  # of transformers or timm, such as google/vit-base-patch16-224

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


NetworkSettings = Annotated[Vgg | Resnet | Vit, Field(discriminator="family")]


class Scoring(Settings):
    """Which units the skewness rule selects. A control removes as many from each layer."""

    # Of each layer's units. Null is the paper's rule, a median skewness of at most 0.
    ratio: Share | None = None
    layers: Literal["all", "last"] = "all"
    ignore_constant: bool = False  # leave constant maps out of the median, instead of scoring them 0
    class_token_row: bool = False  # score a head by that row of its attention, not the whole matrix


class Scp(Settings):
    channels: PositiveInt = 10  # a round
    rounds: PositiveInt = 3
    batch_size: Annotated[int, Field(ge=3)] = 128
    tolerance: NonNegativeFloat = 0.02  # of validation macro-F1, against the unpruned model


class FairPrune(Settings):
    beta: NonNegativeFloat = 0.33
    ratio: Share = 0.35
    cases: PositiveInt = 1000  # a side, for the Hessian's diagonal


class SkewPrune(Arm):
    ALSO_KEYED = ("cohorts/images/tone.py",)  # the skin-tone test finds the skin with it

    network: NetworkSettings
    method: Literal["structured", "scp", "fairprune"] = "structured"
    prune: list[Kind] = Field(default=[])  # in order; each step scores what the one before it left
    rule: Rule = "skewness"
    scoring: Scoring = Scoring()
    freeze_embedding: bool = False  # while fine-tuning
    finetune: Schedule = Schedule(lr=1e-4)
    scp: Scp = Scp()
    fairprune: FairPrune = FairPrune()
    mechanism_cases: Annotated[int, Field(ge=0)] = 0  # images for the skin-tone test of pruned against kept units

    def trains(self) -> bool:
        return self.finetune.epochs > 0

    def scp_epochs(self) -> list[int]:
        """Each round's share of the fine-tuning. A round needs a whole epoch, unless nothing is fine-tuned."""
        rounds = min(self.scp.rounds, self.finetune.epochs or self.scp.rounds)
        each, extra = divmod(self.finetune.epochs, rounds)
        return [each + (turn < extra) for turn in range(rounds)]

    def needs_groups(self) -> bool:
        return (
            self.finetune.needs_groups or self.method != "structured" or self.rule == "snnl" or super().needs_groups()
        )

    def schedule_inputs(self, schedule: Schedule) -> list[Any]:
        """Conditions that differ only in the attribute share all training that does not read it."""
        return [schedule, self.attribute if schedule.needs_groups else None]

    def base_inputs(self) -> list[Any]:
        """What the unpruned model depends on. Arms that agree in these share it."""
        return [self.network, *self.schedule_inputs(self.train)]

    def validated_schedules(self) -> list[Schedule]:
        return [self.train, self.finetune] if self.trains() else [self.train]

    def architecture(self) -> Any:
        return self.network

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        yield from super().check(cohort)
        yield from checks.problems(self, cohort)

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        return description.describe(self, image_size, about)

    @model_validator(mode="after")
    def _fits_network(self) -> Self:
        vit = self.network.family == "vit"
        if wrong := [kind for kind in self.prune if (kind == "channels") == vit]:
            raise ValueError(f"a {self.network.family} network has no {wrong[0]} to prune")
        if len(set(self.prune)) < len(self.prune):
            raise ValueError("prune lists one kind twice")
        if self.freeze_embedding and not vit:
            raise ValueError("freeze_embedding is for a vit")
        if vit and (self.method == "scp" or self.rule == "snnl"):
            raise ValueError("SCP-FairPrune is for convolutional networks")
        if self.method != "structured" and self.prune:
            raise ValueError(f"{self.method} chooses what it prunes: leave `prune` empty")
        return self
