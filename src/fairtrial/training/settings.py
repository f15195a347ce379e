"""Settings that the training of every study shares. This module imports no numerical library."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from fairtrial.config.settings import Name, Precision, Settings, Unit
from fairtrial.tables.names import column_name
from fairtrial.training import checks, description, script_files
from fairtrial.training.augment import Augment
from fairtrial.training.checks import CohortFacts
from fairtrial.training.description import Description
from fairtrial.training.script_settings import Script

Decay = Annotated[float, Field(ge=0, lt=1)]
ColumnName = Annotated[str, AfterValidator(column_name)]  # `Age` is `age`, as in a cohort
Criterion = Literal["auc", "accuracy", "balanced_accuracy", "macro_f1", "es_auc", "fair_f1"]
GROUP_CRITERIA = ("es_auc", "fair_f1")


class Optimiser(Settings):
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-4
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    eps: PositiveFloat = 1e-8
    momentum: Decay = 0.9
    nesterov: bool = False
    lr_schedule: Literal["constant", "cosine", "steps"] = "constant"
    # With `steps`, the rate falls tenfold at these shares of the training.
    milestones: tuple[Unit, ...] = (0.5, 0.75)
    warmup: Unit = 0  # the share of the training over which the rate rises from 0


class Schedule(Optimiser):
    epochs: NonNegativeInt = 10
    batch_size: Annotated[int, Field(ge=2)] = 64
    balance: Literal["none", "class", "group", "group_class"] = "none"  # cells that are sampled equally often
    group_dro: PositiveFloat | None = None  # GroupDRO's step size for the group weights
    augment: Augment = Augment()
    precision: Precision = "float32"  # of training's matrix products; losses and scores stay 32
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


class Shortcut(Settings):
    """Leave out training and validation subjects until a group goes with a class. Test cases stay as they are."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    attribute: ColumnName
    group: str
    strength: Annotated[
        float, Field(ge=0.5, le=1)
    ]  # the share of `classes` that is in the group, and of the rest outside it
    classes: list[str] = Field(default=[])  # or findings. By default the last class, which of two is positive


class Arm(Settings):
    """The settings of one run. Each study adds its own."""

    READS_TEXT: ClassVar[bool] = False  # whether the study's runs are given the vectors of the cohort's reports
    DOES_FINDINGS: ClassVar[bool] = False  # whether its models can learn several findings, or serve cuts of grades
    ALSO_KEYED: ClassVar[
        tuple[str, ...]
    ] = ()  # numerical files of the package that its runs use, beyond the usual folders

    attribute: ColumnName | None = None  # the one that training may use
    image_size: PositiveInt | None = None  # by default the cohort's
    train: Schedule = Schedule()
    own: Own | None = None
    script: Script | None = None  # a command that trains and scores in the study's place
    shortcut: Shortcut | None = None  # the same for all arms of a condition
    threads: PositiveInt = 1  # of each run on a CPU. The last bits of its sums depend on this number

    def trains(self) -> bool:
        """Whether the arm has a training phase that `own` could take over."""
        return self.train.epochs > 0

    def user_code(self) -> Own | None:
        """What the arm runs from the project's folder `methods/`."""
        return self.own

    def needs_groups(self) -> bool:
        return self.train.needs_groups

    def columns(self) -> list[str]:
        """The attributes that the arm reads, and `note` if it reads that. Its job is given no others."""
        return [self.attribute] if self.attribute else []

    def threshold_rule(self) -> Any:
        """The arm's setting `threshold`, if it has one. It is applied to finished scores, so it trains nothing."""
        return None

    def trained_on(self) -> dict[str, Any]:
        """The settings in a run's key."""
        return self.model_dump(mode="json", exclude={"threshold"} if self.threshold_rule() else None)

    def reporter(self) -> str | None:
        """Whose reports the arm reads: a name, "" for the cohort's only reporter, or None for nobody's."""
        return None

    def class_count(self) -> int | None:
        """How many classes these settings are written for, if they say."""
        return None

    def validated_schedules(self) -> list[Schedule]:
        """The phases of training that choose their epoch on the cohort's validation cases."""
        return [self.train] if self.trains() else []

    def model_identity(self) -> Any:
        """Equal for arms that make much the same mistakes, as they start from one model. `power` assumes so."""
        return self.image_size

    def architecture(self) -> Any:
        """The settings that decide whether the model can be built. `check` builds one arm of each such kind."""
        return self.model_dump(mode="json", exclude={"attribute", "train", "own", "shortcut", "threads"})

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        """Why the arm could not run on this cohort."""
        yield from checks.problems(self, cohort)
        if self.script:
            yield from script_files.problems(self.script)

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        """What a run did, given the side of the images that it read and its result's `about`."""
        return description.of_training(self)

    @model_validator(mode="after")
    def _has_attribute(self) -> Self:
        if self.attribute is None and self.needs_groups():
            raise ValueError("this arm uses groups, so it needs an `attribute`")
        if self.own and self.script:
            raise ValueError("give an `own` function or a `script`, not both")
        if self.own and not self.trains():
            raise ValueError("this arm trains nothing, so `own` would never be called")
        return self


A = TypeVar("A", bound=Arm)


class Sweep(Settings):
    """Train every combination of `values`, and keep for each seed the best one on validation cases."""

    by: Criterion
    values: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], Field(min_length=1)]  # by dotted key


class Train(Settings):
    """The `train` section of a trial. A run's settings are `settings`, then its condition's, then its arm's."""

    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)]
    settings: dict[str, Any] = Field(default={})
    conditions: dict[Name, dict[str, Any]] = Field(default={})
    arms: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    save_weights: list[str] = Field(default=[])  # of these arms, for the first seed
    save_all_seeds: bool = False
    # Cross-validation: each seed deals all subjects into so many folds, whatever the cohort's own split.
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    val_share: Annotated[float, Field(ge=0.05, le=0.5)] = 0.2  # with folds: of the subjects that are not tested
    stratify: list[ColumnName] = Field(
        default=[]
    )  # with folds: attributes whose groups are dealt evenly, as classes are

    @property
    def runs_per_arm(self) -> int:
        return len(self.seeds) * (self.folds or 1)

    def saves(self, arm: str, seed: int) -> bool:
        return arm in self.save_weights and (self.save_all_seeds or seed == self.seeds[0])

    @model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice")
        return self
