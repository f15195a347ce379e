"""The settings of a FedMME arm. The defaults give the vision-only ensemble."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from fairtrial.config.settings import Precision, Settings, Share
from fairtrial.models.moments.settings import Moments
from fairtrial.models.settings import ImageWeights, Pretrained
from fairtrial.studies.fedmme import checks, description
from fairtrial.training.checks import CohortFacts
from fairtrial.training.description import Description
from fairtrial.training.settings import Arm, ColumnName, Optimiser, Schedule

Batch = Annotated[int, Field(ge=2)]
ON_FEATURES = (
    "moments",
    "head_vote",
    "head_average",
    "pooled_head",
)  # these train no network, and read the frozen `model`


class Partition(Settings):
    kind: Literal["dirichlet", "iid", "site"] = "dirichlet"
    clients: Annotated[int, Field(ge=2)] = 5
    alpha: PositiveFloat = 0.3
    min_cases: Batch = 10
    attempts: PositiveInt = 1000
    column: ColumnName | None = None  # kind `site`: the attribute whose groups are the clients

    @model_validator(mode="after")
    def _has_column(self) -> Self:
        if (self.kind == "site") != (self.column is not None):
            raise ValueError("`kind: site` and `column` go together")
        return self


class ClientNetwork(Settings):
    name: str = "resnet18"  # a timm ResNet
    weights: ImageWeights | None = None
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
    centred: bool = False  # on each client's own mean, and reduced without a bias, so that it cannot be a class prior
    reporter: str | None = None  # needed where the cohort has several
    encoder: Pretrained | None = None  # kind `image_encoder`: a model such as DINOv2 or CLIP
    encoder_size: PositiveInt = 224
    precision: Precision = "float32"  # of that encoder

    @property
    def from_text(self) -> bool:
        return self.kind not in ("none", "image_encoder")

    @model_validator(mode="after")
    def _has_encoder(self) -> Self:
        if self.kind == "image_encoder" and not self.encoder:
            raise ValueError("`kind: image_encoder` needs an `encoder`")
        if self.encoder and self.encoder.precision != "float32":
            raise ValueError("the encoder's `precision` goes beside `encoder`")
        return self


class Dafl(Settings):
    epochs: PositiveInt = 2000
    steps: PositiveInt = 120
    batch_size: Batch = 1024
    latent_dim: PositiveInt = 1000
    channels: Batch = 128
    lr: PositiveFloat = 0.02
    one_hot: NonNegativeFloat = 0.05
    entropy: NonNegativeFloat = 5
    activation: NonNegativeFloat = 0.01
    standardised: bool = False  # the official images of mean 0 and SD 1, for clients whose inputs were like that
    student: Optimiser = Optimiser(
        optimizer="sgd", lr=0.1, weight_decay=5e-4, lr_schedule="steps", milestones=(0.4, 0.8)
    )


class Dense(Settings):
    epochs: PositiveInt = 200
    steps: PositiveInt = 30
    batch_size: Batch = 256
    latent_dim: PositiveInt = 256
    channels: Batch = 128
    lr: PositiveFloat = 1e-3
    batch_norm: NonNegativeFloat = 1  # as in the paper. The official code finds no layer to apply it to
    boundary: NonNegativeFloat = 1
    black_border: bool = False  # the official crop, for clients that were trained with it
    temperature: PositiveFloat = 20
    student: Optimiser = Optimiser(optimizer="sgd", lr=0.005, weight_decay=0)


class Fedisca(Settings):
    epochs: PositiveInt = 100
    steps: PositiveInt = 500
    batch_size: Batch = 256
    lr: PositiveFloat = 0.05
    batch_norm: NonNegativeFloat = 10
    variation: NonNegativeFloat = 2.5e-5
    jitter: NonNegativeInt = 2
    temperature: PositiveFloat = 20
    student: Optimiser = Optimiser(optimizer="sgd", lr=1e-3, weight_decay=5e-4, lr_schedule="steps")


class FedMme(Arm):
    READS_TEXT = True

    method: Literal[
        "vote", "fedavg", "pooled", "single", "majority", "dafl", "dense", "fedisca",
        "moments", "head_vote", "head_average", "pooled_head",
    ] = "vote"  # fmt: skip
    partition: Partition = Partition()
    backbone: ClientNetwork = ClientNetwork()
    side: Side = Side()
    vision: bool = True  # off: the side input alone
    vote: Literal["hard", "soft"] = "hard"
    rounds: PositiveInt = 1  # FedAvg shares the epochs out among them
    client: NonNegativeInt | None = None  # method `single`; by default the seed picks one
    class_weights: Literal["none", "pooled"] = "none"  # of the loss, from all clients' labels, as in FedISCA
    holdout: Share = 0.1  # of a client's subjects, where `train.select` needs any
    dafl: Dafl = Dafl()
    dense: Dense = Dense()
    fedisca: Fedisca = Fedisca()
    model: Pretrained | str | None = None  # the frozen encoder of the methods that read features; a name will do
    moments: Moments = Moments()
    min_cell: PositiveInt = 5  # subjects; a client leaves a smaller cell out of all its sums

    @field_validator("model")
    @classmethod
    def _from_a_name(cls, model: Pretrained | str | None) -> Pretrained | None:
        return Pretrained(model=model) if isinstance(model, str) else model

    @property
    def frozen(self) -> Pretrained | None:
        """The encoder, if the arm reads one."""
        return self.model if isinstance(self.model, Pretrained) and self.method in ON_FEATURES and self.vision else None

    @property
    def image_encoder(self) -> Pretrained | None:
        """That one, or else the side input's."""
        return self.frozen or (self.side.encoder if self.side.kind == "image_encoder" else None)

    @property
    def distils(self) -> bool:
        return self.method in ("dafl", "dense", "fedisca")

    def needs_groups(self) -> bool:
        return super().needs_groups() or (self.method == "moments" and self.moments.needs_groups)

    def model_identity(self) -> Any:
        return [self.image_size, self.frozen]

    def trains(self) -> bool:
        return super().trains() and self.method not in ("majority", *ON_FEATURES)

    def has_clients(self) -> bool:
        return self.method not in ("pooled", "majority", "pooled_head")

    def client_inputs(self) -> list[Any]:
        """What a trained client depends on, besides the reports and `own`'s code. Arms that agree in these share it."""
        side = None if self.side.kind == "none" else self.side
        training = [self.train, self.class_weights, self.holdout, self.attribute, self.own]
        return [self.partition, self.backbone, self.vision, side, *training]

    def reporter(self) -> str | None:
        if not self.side.from_text:
            return None
        return self.side.reporter or ""

    def validated_schedules(self) -> list[Schedule]:
        return [self.train] if self.method == "pooled" else []  # a client holds back cases of its own

    def architecture(self) -> Any:
        return [self.backbone, self.side.encoder, self.side.encoder_size, self.vision, self.frozen]

    def columns(self) -> list[str]:
        return [*super().columns(), *filter(None, [self.partition.column])]

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        yield from super().check(cohort)
        yield from checks.problems(self, cohort)

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        return description.describe(self, image_size, about)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.vision and self.side.kind == "none":
            raise ValueError("without vision, an arm needs a side input")
        if self.distils and self.side.kind != "none":
            raise ValueError(f"{self.method} makes images only, so it takes no side input")
        if self.method in ON_FEATURES and self.vision and self.model is None:
            raise ValueError(f"{self.method} needs a `model`, such as facebook/dinov2-small")
        if self.method in ON_FEATURES and self.method != "moments" and self.side.kind != "none":
            raise ValueError(f"{self.method} reads images only, so it takes no side input")
        if self.class_weights == "pooled" and self.train.balance.endswith("class"):
            raise ValueError("`class_weights` and `train.balance` would each correct for rare classes: keep one")
        if self.rounds > 1 and (self.method != "fedavg" or self.train.epochs % self.rounds):
            raise ValueError("rounds is for fedavg, and must divide train.epochs")
        if self.client is not None and self.partition.kind != "site" and self.client >= self.partition.clients:
            raise ValueError(f"client must be below {self.partition.clients}")
        return self
