"""Settings that the training of every study shares. This module imports no numerical library."""

import re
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

from fairtrial.settings import Name, Settings

Unit = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
Criterion = Literal["auc", "accuracy", "balanced_accuracy", "macro_f1", "es_auc", "fair_f1"]
GROUP_CRITERIA = ("es_auc", "fair_f1")


class Augment(Settings):
    flip: Literal["none", "horizontal", "both"] = "none"
    rotate: Annotated[float, Field(ge=0, le=180)] = 0  # degrees either way
    crop: Annotated[float, Field(gt=0, le=1)] = 1  # the smallest share of the area that is kept
    brightness: Unit = 0
    contrast: Unit = 0


class Optimiser(Settings):
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-4
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    eps: PositiveFloat = 1e-8
    momentum: Decay = 0.9
    nesterov: bool = False
    decay: Literal["constant", "cosine", "steps"] = "constant"
    steps: tuple[Unit, ...] = (0.5, 0.75)  # the rate falls tenfold at these shares of the training


class Schedule(Optimiser):
    epochs: NonNegativeInt = 10
    batch: Annotated[int, Field(ge=2)] = 64
    balance: Literal["none", "class", "group", "group_class"] = "none"  # cells that are sampled equally often
    group_dro: PositiveFloat | None = None  # GroupDRO's step size for the group weights
    augment: Augment = Augment()
    precision: Literal["float32", "bfloat16"] = "float32"  # of training's matrix products; losses and scores stay 32
    select: Literal["last"] | Criterion = "last"  # which epoch is kept, by validation cases

    @property
    def needs_groups(self) -> bool:
        return self.balance.startswith("group") or self.group_dro is not None or self.select in GROUP_CRITERIA


class Own(Settings):
    """A user's function in `methods/`, which trains in the study's place. See docs/own-method.md."""

    function: str
    options: dict[str, Any] = Field(default={})

    @field_validator("function")
    @classmethod
    def _in_methods(cls, function: str) -> str:
        if not re.fullmatch(r"methods(\.\w+)+:\w+", function):  # elsewhere DVC would not see an edit
            raise ValueError("expected methods.MODULE:FUNCTION, for a file in the project's folder methods/")
        return function


class Arm(Settings):
    """The settings of one run. Each study adds its own."""

    attribute: str | None = None  # the one that training may use
    size: PositiveInt | None = None  # the network's input side; by default the cohort's
    train: Schedule = Schedule()
    own: Own | None = None

    def trains(self) -> bool:
        """Whether the arm has a training phase that `own` could take over."""
        return self.train.epochs > 0

    def needs_groups(self) -> bool:
        return self.train.needs_groups

    @model_validator(mode="after")
    def _has_attribute(self) -> Self:
        if self.attribute is None and self.needs_groups():
            raise ValueError("this arm uses groups, so it needs an `attribute`")
        if self.own and not self.trains():
            raise ValueError("this arm trains nothing, so `own` would never be called")
        return self


class Sweep(Settings):
    """Train every combination of `values`, and keep for each seed the best one on validation cases."""

    by: Criterion
    values: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], Field(min_length=1)]  # by dotted key


class Train(Settings):
    """The `train` section of a trial. A run's settings are `settings`, then its condition's, then its arm's."""

    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)]
    settings: dict[str, Any]
    conditions: dict[Name, dict[str, Any]] = Field(default={})
    arms: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    keep: list[str] = Field(default=[])  # arms whose first seed's weights are saved
    keep_all_seeds: bool = False

    @model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice")
        return self
