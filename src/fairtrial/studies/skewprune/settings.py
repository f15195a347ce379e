"""The settings of a SkewPrune arm. The defaults give the unpruned model with equal fine-tuning."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fairtrial.settings import Settings
from fairtrial.training.settings import Arm, Schedule
from fairtrial.weights import Weights

Share = Annotated[float, Field(gt=0, lt=1)]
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
    weights: Weights | None = None


class Vit(Settings):
    """The defaults are ViT-B/16."""

    family: Literal["vit"]
    patch: PositiveInt = 16
    width: PositiveInt = 768
    depth: PositiveInt = 12
    heads: PositiveInt = 12
    weights: Weights | None = None  # in transformers' layout, such as google/vit-base-patch16-224

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


NetworkSettings = Annotated[Vgg | Resnet | Vit, Field(discriminator="family")]


class Scoring(Settings):
    """Which units the skewness rule selects. A control removes as many from each layer."""

    share: Share | None = None  # of each layer's units; null is the paper's rule, a median skewness of at most 0
    layers: Literal["all", "last"] = "all"
    ignore_constant: bool = False  # leave constant maps out of the median, instead of scoring them 0
    class_token_row: bool = False  # score a head by that row of its attention, not the whole matrix


class Scp(Settings):
    channels: PositiveInt = 10  # a round
    rounds: PositiveInt = 3
    batch: Annotated[int, Field(ge=3)] = 128
    tolerance: NonNegativeFloat = 0.02  # of validation macro-F1, against the unpruned model


class FairPrune(Settings):
    beta: NonNegativeFloat = 0.33
    ratio: Share = 0.35
    cases: PositiveInt = 1000  # a side, for the Hessian's diagonal


class SkewPrune(Arm):
    network: NetworkSettings
    method: Literal["structured", "scp", "fairprune"] = "structured"
    prune: list[Kind] = Field(default=[])  # in order; each step scores what the one before it left
    rule: Rule = "skewness"
    scoring: Scoring = Scoring()
    freeze_embedding: bool = False  # while fine-tuning
    tune: Schedule = Schedule(rate=1e-4)
    scp: Scp = Scp()
    fairprune: FairPrune = FairPrune()
    mechanism_cases: Annotated[int, Field(ge=0)] = 0  # images for the skin-tone test of pruned against kept units

    def trains(self) -> bool:
        return self.tune.epochs > 0 and self.method != "fairprune"

    def needs_groups(self) -> bool:
        return self.tune.needs_groups or self.method != "structured" or self.rule == "snnl" or super().needs_groups()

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
