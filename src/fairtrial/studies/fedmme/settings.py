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

from fairtrial.config.errors import counted
from fairtrial.config.settings import Precision, Settings, Share
from fairtrial.models.moments.settings import Moments
from fairtrial.models.settings import Pretrained
from fairtrial.models.weights import Weights
from fairtrial.training.description import CohortFacts, Description
from fairtrial.training.settings import Arm, ColumnName, Optimiser, Schedule, check_groups

Batch = Annotated[int, Field(ge=2)]
DATA_FREE = ("dafl", "dense", "fedisca")
LEAST_AGREEMENT = 2 / 3  # of a student with its teacher; below it, a fault of ours cannot be told from the method's
ON_FEATURES = {  # these train no network, and read the frozen `model`
    "moments": "Each client sent the sums of its features once.",
    "head_vote": "Each client fitted a logistic regression, and the clients voted.",
    "head_average": "Each client fitted a logistic regression, and their weights were averaged.",
    "pooled_head": "One logistic regression was fitted to the pooled cases.",
}
ON_NETWORKS = {
    "vote": "Each client trained its own network, and the clients voted.",
    "fedavg": "The clients' weights were averaged (FedAvg), in {rounds}.",
    "pooled": "One network was trained on the pooled cases.",
    "single": "One client's network was used alone.",
    "majority": "It always answered the commonest class of the training cases.",
    "dafl": "The clients' networks were distilled into one, on images made by DAFL.",
    "dense": "The clients' networks were distilled into one, on images made by DENSE.",
    "fedisca": "The clients' networks were distilled into one, on images made by FedISCA.",
}
SIDE_INPUTS = {
    "reports": "the vector of each image's report",
    "constant": "the vector of one and the same report",
    "shuffled": "the vector of another image's report",
    "random": "a random vector",
    "image_encoder": "the features of a frozen image encoder",
}


class Partition(Settings):
    kind: Literal["dirichlet", "iid", "site"] = "dirichlet"
    clients: Annotated[int, Field(ge=2)] = 5
    alpha: PositiveFloat = 0.3
    min_cases: Batch = 10
    attempts: PositiveInt = 1000
    column: ColumnName | None = None  # kind `site`: the attribute whose groups are the clients

    def sentence(self) -> str:
        how = {
            "dirichlet": f"{self.clients} clients by a Dirichlet draw with alpha {self.alpha:g}",
            "iid": f"{self.clients} clients at random",
            "site": f"clients by {self.column}",
        }
        return f"Training subjects were dealt to {how[self.kind]}."

    @model_validator(mode="after")
    def _has_column(self) -> Self:
        if (self.kind == "site") != (self.column is not None):
            raise ValueError("`kind: site` and `column` go together")
        return self


class ClientNetwork(Settings):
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
    centred: bool = False  # on each client's own mean, and reduced without a bias, so that it cannot be a class prior
    reporter: str | None = None  # needed where the cohort has several
    encoder: Weights | None = None  # kind `image_encoder`: a DINOv2 or CLIP model in transformers' layout
    encoder_size: PositiveInt = 224
    precision: Precision = "float32"  # of that encoder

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
    batch_norm: NonNegativeFloat = 0  # the paper has 1, but the official code finds no layer to apply it to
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

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        yield from super().check(cohort)
        yield from check_groups(self.partition.column, cohort)
        if self.reporter() == "" and len(cohort.reporters) > 1:
            yield f"set side.reporter to one of {', '.join(cohort.reporters)}"

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        description, network = super().describe(image_size, about), self.backbone
        description.phases = ["client" if self.has_clients() else "pooled"]
        if self.method in ON_FEATURES:
            description.methods = self._feature_sentences(about)
        else:
            description.methods[:0] = self._network_sentences()
        if self.side.kind != "none" and self.method != "majority":
            place = "Beside the image" if self.vision else "In place of the image"
            description.methods.append(f"{place}, it read {SIDE_INPUTS[self.side.kind]}.")
        if self.method in ("vote", "head_vote") and self.vote == "hard":
            description.operating_point = "the class with the most votes"
        if self.has_clients():
            description.methods.insert(0, self.partition.sentence())
        if self.method != "majority":  # a gain may be the encoder's, so a difference is shown beside the verdict
            width = f" at width {network.width:g}" if network.width != 1 else ""
            trained = f"{network.weights.model if network.weights else network.name}{width}, trained"
            description.setup["model"] = (
                f"{self.frozen.model}, frozen" if self.frozen else trained if self.vision else "none"
            )
        if self.method not in ON_FEATURES and (network.width != 1 or network.name != "resnet18"):
            description.stand_ins.append(f"{network.name} at width {network.width:g}, in place of ResNet-18")
        if self.method in DATA_FREE and about.get("agreement", 0) < LEAST_AGREEMENT:
            description.reservations.append(
                "the baseline is unverified, as its student matched its teacher on under two thirds of the val images"
            )
        if self.class_weights == "pooled" and self.trains():
            description.methods.append("The loss weighted each class by its rarity among all clients' cases.")
        if self.side.centred and self.side.kind != "none" and self.trains():
            description.methods.append("The side input was centred on the mean of the cases that a model trained on.")
        if (reporter := about.get("text", {}).get("reporter")) and reporter["engine"] == "planted":
            description.reservations.append(f"{reporter['signal']:.0%} of the notes were made from the true labels")
        elif reporter:
            name = reporter.get("model") or reporter.get("weights", {}).get("model", "the cohort's notes")
            description.methods.append(f"The reports came from {name}.")
            if "Llama-3.2-11B" not in name:
                description.stand_ins.append(f"reports from {name}, in place of Llama-3.2-11B-Vision")
        return description

    @classmethod
    def describe_run(cls, about: Mapping[str, Any], cohort_size: int) -> Description:
        """A side input that saw more pixels than the clients did is named beside the verdict."""
        description, settings = super().describe_run(about, cohort_size), cls.model_validate(about["settings"])
        side, seen = settings.side, 0
        if side.kind == "image_encoder":
            seen = min(cohort_size, side.encoder_size)
        elif side.kind == "reports" and "prompt" in (reporter := about.get("text", {}).get("reporter", {})):
            seen = min(cohort_size, reporter.get("tile") or cohort_size)
        if seen > (settings.image_size or cohort_size):
            description.setup["image size"] += f", and {seen} px for the side input"
        return description

    def _network_sentences(self) -> Iterator[str]:
        network = self.backbone
        if self.vision and self.method != "majority":
            fresh = f"{network.name} at width {network.width:g}, with random initial weights"
            yield f"Its network was {network.weights.model if network.weights else fresh}."
        yield ON_NETWORKS[self.method].format(rounds=counted(self.rounds, "round"))

    def _feature_sentences(self, about: Mapping[str, Any]) -> list[str]:
        sentences = [ON_FEATURES[self.method]]
        if self.frozen:
            sentences.insert(0, f"Features came from {self.frozen.model}, frozen, at revision {about.get('revision')}.")
        if self.method != "moments":
            return [*sentences, "The L2 penalty was chosen on the validation cases, with the training cases pooled."]
        left_out = f"A client left out each cell of under {self.min_cell} subjects."
        return [*sentences, *([left_out] if self.min_cell > 1 else []), *self.moments.sentences(self.attribute)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.vision and self.side.kind == "none":
            raise ValueError("without vision, an arm needs a side input")
        if self.method in DATA_FREE and self.side.kind != "none":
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
