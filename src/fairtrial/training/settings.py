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

from fairtrial.config.errors import counted
from fairtrial.config.settings import Name, Precision, Settings, Unit, suggest
from fairtrial.tables.names import column_name
from fairtrial.training.augment import Augment
from fairtrial.training.description import CohortFacts, Description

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

    def sentence(self, phase: str) -> str:
        optimiser = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD"}[self.optimizer]
        kept = "last epoch" if self.select == "last" else f"epoch of best validation {self.select}"
        details = [f"learning rate {self.lr:g}", f"schedule {self.lr_schedule}", f"batch {self.batch_size}"]
        details += [f"weight decay {self.weight_decay:g}"] if self.weight_decay else []
        details += [f"warm-up over {self.warmup:.0%} of the steps"] if self.warmup else []
        details += [self.precision] if self.precision != "float32" else []
        epochs = counted(self.epochs, "epoch")
        return f"{phase} took {epochs} of {optimiser} ({', '.join(details)}), and the {kept} was kept."

    def budget(self) -> str:
        return f"{counted(self.epochs, 'epoch')} in batches of {self.batch_size}"

    def sentences(self, phase: str, attribute: str | None) -> Iterator[str]:
        if not self.epochs:
            yield f"{phase} was left out."
            return
        yield self.sentence(phase)
        cells = {
            "class": "each class",
            "group": f"each group of {attribute}",
            "group_class": f"each class within each group of {attribute}",
        }
        if self.balance != "none":
            yield f"{phase} sampled {cells[self.balance]} equally often."
        if self.group_dro:
            yield f"{phase} gave more weight to the groups of {attribute} with the highest loss (GroupDRO)."
        if changes := _augmentations(self.augment):
            yield f"{phase} changed its images at random: {', '.join(changes)}."


def _augmentations(augment: Augment) -> list[str]:
    used = {
        "horizontal flips": augment.flip != "none",
        "vertical flips": augment.flip == "both",
        f"rotations by up to {augment.rotate:g} degrees": augment.rotate,
        f"crops to at least {augment.crop:.0%} of the area": augment.crop < 1,
        f"brightness by up to {augment.brightness:.0%}": augment.brightness,
        f"contrast by up to {augment.contrast:.0%}": augment.contrast,
    }
    return [words for words, applies in used.items() if applies]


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
    classes: list[str] = Field(default=[])  # by default the last one, which of two is the positive


class Arm(Settings):
    """The settings of one run. Each study adds its own."""

    READS_TEXT: ClassVar[bool] = False  # whether the study's runs are given the vectors of the cohort's reports

    attribute: ColumnName | None = None  # the one that training may use
    image_size: PositiveInt | None = None  # by default the cohort's
    train: Schedule = Schedule()
    own: Own | None = None
    shortcut: Shortcut | None = None  # the same for all arms of a condition

    def trains(self) -> bool:
        """Whether the arm has a training phase that `own` could take over."""
        return self.train.epochs > 0

    def user_code(self) -> Own | None:
        """What the arm runs from the project's folder `methods/`."""
        return self.own

    def needs_groups(self) -> bool:
        return self.train.needs_groups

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
        return self.model_dump(mode="json", exclude={"attribute", "train", "own", "shortcut"})

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        """Why the arm could not run on this cohort."""
        yield from check_groups(self.attribute, cohort)
        yield from check_groups(self.shortcut.attribute if self.shortcut else None, cohort)
        reporter = self.reporter()
        if reporter and reporter not in cohort.reporters:
            yield f"unknown reporter '{reporter}' ({suggest(reporter, cohort.reporters)})"

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        """What a run did, given the side of the images that it read and its result's `about`."""
        if not self.trains():
            return Description(["It was not trained."])
        return Description(self.training_sentences("Training", self.train), setup={"budget": self.train.budget()})

    @classmethod
    def describe_run(cls, about: Mapping[str, Any], cohort_size: int) -> Description:
        """From the settings that a run recorded, which in a sweep are those that it chose."""
        settings = cls.model_validate(about["settings"])
        size = settings.image_size or cohort_size
        description = settings.describe(size, about)
        description.setup["image size"] = f"{size} px"
        if shortcut := settings.shortcut:
            description.methods.append(
                f"Training and validation subjects were left out until {shortcut.attribute} '{shortcut.group}' agreed "
                f"with the class in {shortcut.strength:.0%} of them."
            )
        return description

    def training_sentences(self, phase: str, schedule: Schedule) -> list[str]:
        """For the phase that `own` may take over."""
        if self.own:
            return [
                f"{phase} was done by the function {self.own.function}, which was handed this loop.",
                *schedule.sentences("The loop", self.attribute),
            ]
        return list(schedule.sentences(phase, self.attribute))

    @model_validator(mode="after")
    def _has_attribute(self) -> Self:
        if self.attribute is None and self.needs_groups():
            raise ValueError("this arm uses groups, so it needs an `attribute`")
        if self.own and not self.trains():
            raise ValueError("this arm trains nothing, so `own` would never be called")
        return self


A = TypeVar("A", bound=Arm)


def check_groups(attribute: str | None, cohort: CohortFacts) -> Iterator[str]:
    if attribute and attribute not in cohort.attributes:
        yield f"unknown attribute '{attribute}' ({suggest(attribute, cohort.attributes)})"
    elif attribute and attribute not in cohort.grouped:
        yield f"{attribute} is a number, so the cohort needs `bins` for it"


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
