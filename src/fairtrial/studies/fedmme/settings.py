"""The settings of a FedMME arm. The defaults give the vision-only ensemble."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fairtrial.settings import Settings
from fairtrial.training.settings import Arm, Optimiser
from fairtrial.weights import Weights

Batch = Annotated[int, Field(ge=2)]
DATA_FREE = ("dafl", "dense", "fedisca")


class Partition(Settings):
    kind: Literal["dirichlet", "iid", "site"] = "dirichlet"
    clients: Annotated[int, Field(ge=2)] = 5
    alpha: PositiveFloat = 0.3
    min_cases: Batch = 10
    attempts: PositiveInt = 1000
    column: str | None = None  # kind `site`: the attribute whose groups are the clients

    @model_validator(mode="after")
    def _has_column(self) -> Self:
        if (self.kind == "site") != (self.column is not None):
            raise ValueError("`kind: site` and `column` go together")
        return self


class Backbone(Settings):
    name: str = "resnet18"  # a timm ResNet
    weights: Weights | None = None
    width: PositiveFloat = 1
    small_stem: bool = False  # 3x3 at stride 1 and no pooling, as the papers use at 28 px

    @model_validator(mode="after")
    def _stock_if_pretrained(self) -> Self:
        if self.weights and (self.width != 1 or self.small_stem):
            raise ValueError("pretrained weights need width 1 and the stock stem")
        return self


class Side(Settings):
    """What is joined to the image's features."""

    kind: Literal["none", "reports", "constant", "shuffled", "random", "image_encoder"] = "none"
    width: PositiveInt = 128
    reporter: str | None = None  # needed where the cohort has several
    encoder: Weights | None = None  # kind `image_encoder`: a DINOv2 or CLIP model in transformers' layout
    encoder_size: PositiveInt = 224

    @property
    def from_text(self) -> bool:
        return self.kind not in ("none", "image_encoder")

    @model_validator(mode="after")
    def _has_encoder(self) -> Self:
        if self.kind == "image_encoder" and not self.encoder:
            raise ValueError("`kind: image_encoder` needs an `encoder`")
        return self


class Dafl(Settings):
    epochs: PositiveInt = 2000
    steps: PositiveInt = 120
    batch: Batch = 1024
    noise: PositiveInt = 1000
    channels: Batch = 128
    rate: PositiveFloat = 0.02
    one_hot: NonNegativeFloat = 0.05
    entropy: NonNegativeFloat = 5
    activation: NonNegativeFloat = 0.01
    student: Optimiser = Optimiser(optimiser="sgd", rate=0.1, weight_decay=5e-4, decay="steps", steps=(0.4, 0.8))


class Dense(Settings):
    epochs: PositiveInt = 200
    steps: PositiveInt = 30
    batch: Batch = 256
    noise: PositiveInt = 256
    channels: Batch = 128
    rate: PositiveFloat = 1e-3
    batch_norm: NonNegativeFloat = 1
    boundary: NonNegativeFloat = 1
    black_border: bool = False  # the official crop, for clients that were trained with it
    temperature: PositiveFloat = 20
    student: Optimiser = Optimiser(optimiser="sgd", rate=0.005, weight_decay=0)


class Fedisca(Settings):
    epochs: PositiveInt = 100
    steps: PositiveInt = 500
    batch: Batch = 256
    rate: PositiveFloat = 0.05
    batch_norm: NonNegativeFloat = 10
    variation: NonNegativeFloat = 2.5e-5
    jitter: NonNegativeInt = 2
    temperature: PositiveFloat = 20
    student: Optimiser = Optimiser(optimiser="sgd", rate=1e-3, weight_decay=5e-4, decay="steps")


class FedMme(Arm):
    method: Literal["vote", "fedavg", "pooled", "single", "majority", "dafl", "dense", "fedisca"] = "vote"
    partition: Partition = Partition()
    backbone: Backbone = Backbone()
    side: Side = Side()
    vision: bool = True  # off: the side input alone
    vote: Literal["hard", "soft"] = "hard"
    rounds: PositiveInt = 1  # FedAvg shares the epochs out among them
    client: NonNegativeInt | None = None  # method `single`; by default the seed picks one
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.1  # of a client's subjects, where `train.select` needs any
    dafl: Dafl = Dafl()
    dense: Dense = Dense()
    fedisca: Fedisca = Fedisca()

    def trains(self) -> bool:
        return super().trains() and self.method != "majority"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.vision and self.side.kind == "none":
            raise ValueError("without vision, an arm needs a side input")
        if self.method in DATA_FREE and self.side.kind != "none":
            raise ValueError(f"{self.method} makes images only, so it takes no side input")
        if self.rounds > 1 and (self.method != "fedavg" or self.train.epochs % self.rounds):
            raise ValueError("rounds is for fedavg, and must divide train.epochs")
        if self.client is not None and self.partition.kind != "site" and self.client >= self.partition.clients:
            raise ValueError(f"client must be below {self.partition.clients}")
        return self
