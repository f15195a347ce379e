"""The settings of one classifier arm."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from fairtrial.config.merging import merge
from fairtrial.config.settings import Name, Share, suggest
from fairtrial.models.lora import Lora
from fairtrial.models.moments.settings import Moments
from fairtrial.models.settings import Pretrained
from fairtrial.studies.classifier import checks, description
from fairtrial.training.checks import CohortFacts
from fairtrial.training.description import Description
from fairtrial.training.settings import Arm, Own, Schedule

BUILT_IN = ("plain", "balance_classes", "balance_cells", "group_dro", "dfr", "adversarial", "moments")
WITHOUT_GROUPS = ("plain", "balance_classes", "moments")
CONVEX = ("plain", "balance_classes", "balance_cells", "dfr", "moments")  # as a probe, these need no loop
ON_FEATURES = {"epochs": 30, "batch_size": 32, "lr_schedule": "cosine", "weight_decay": 0}
ON_IMAGES = {"epochs": 10, "batch_size": 32, "lr_schedule": "cosine", "warmup": 0.1, "weight_decay": 0.01}
ON_IMAGES |= {"augment": {"flip": "horizontal", "crop": 0.8}}  # type: ignore[dict-item]


OperatingPoint = Annotated[
    dict[Literal["sensitivity", "specificity"], Annotated[float, Field(gt=0, le=1)]], Field(min_length=1, max_length=1)
]


class Classifier(Arm):
    """A backbone, how much of it is trained, and by which method. The defaults of `train` depend on `mode`."""

    DOES_FINDINGS: ClassVar[bool] = True
    GO_WITH: ClassVar[dict[str, set[str]]] = {"method": {"options"}}

    backbone: Pretrained | None = None  # none for a script, or a method that brings its own network
    features: Name | None = None  # in place of a backbone: one of the cohort's given `features`
    # What is trained: the head; the last blocks too; low-rank adapters too; or all.
    mode: Literal["probe", "blocks", "lora", "full"] = "probe"
    blocks: PositiveInt = 2
    lora: Lora = Lora()
    backbone_lr: PositiveFloat | None = None  # by default a share of `train.lr` that suits the network
    method: str = "plain"  # a built-in one, or methods.MODULE:CLASS
    options: dict[str, Any] = Field(default={})  # the method's
    solver: Literal["exact", "loop"] = "exact"  # of a probe. A method that is no logistic regression takes the loop
    penalty: Annotated[float, Field(ge=0)] | None = None  # a probe's L2 penalty; by default chosen on validation cases
    # Of two classes, or of each finding or cut. `tuned` has the best balanced accuracy on validation cases, and a
    # target is met there.
    threshold: Literal["tuned"] | Share | OperatingPoint = "tuned"
    moments: Moments = Moments()  # of `method: moments`

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_mode(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(train := values.get("train", {}), dict):
            return values
        frozen = values.get("mode", "probe") == "probe" and any(
            values.get(key) is not None for key in ("backbone", "features")
        )
        return values | {"train": merge(ON_FEATURES if frozen else ON_IMAGES, train, Schedule)}

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        if method not in BUILT_IN and not re.fullmatch(r"methods(\.\w+)+:\w+", method):
            raise ValueError(f"expected a built-in method ({suggest(method, BUILT_IN)}) or methods.MODULE:CLASS")
        return method

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.backbone is None and not self.features and self.method in BUILT_IN and not self.script:
            raise ValueError(f"the method {self.method} needs a `backbone`, or a cohort's given `features`")
        reads_pixels = self.backbone or self.image_size or self.train.augment != Schedule().augment
        if self.features and (reads_pixels or self.mode != "probe"):
            raise ValueError(
                "given `features` come without images, so they take `mode: probe`, and no `backbone`, `image_size` or "
                "`train.augment`"
            )
        if self.frozen and self.train.augment != Schedule().augment:
            raise ValueError("a probe reads fixed features, so `train.augment` needs `mode: blocks`, `lora` or `full`")
        if self.own and self.own_method:
            raise ValueError("give an `own` function or a `method` of your own, not both")
        if self.method == "moments" and (not self.solved or self.options):
            raise ValueError(
                "`method: moments` sums frozen features, and its settings go under `moments`: it takes no `options`, "
                "`mode`, `solver`, `own`, `train.balance` or `train.group_dro`"
            )
        if not self.train.epochs:
            raise ValueError("a classifier's head is new, so it needs at least one epoch")
        return self

    @property
    def frozen(self) -> bool:
        return self.mode == "probe" and (self.backbone is not None or self.features is not None)

    @property
    def solved(self) -> bool:
        """Whether the arm is a linear head that is fitted exactly, without the loop."""
        needs_loop = self.own or self.train.balance != "none" or self.train.group_dro
        return self.frozen and self.solver == "exact" and self.method in CONVEX and not needs_loop

    @property
    def own_method(self) -> Own | None:
        return None if self.method in BUILT_IN else Own(function=self.method, options=self.options)

    def user_code(self) -> Own | None:
        return self.own_method or self.own

    def needs_groups(self) -> bool:
        if self.method == "moments":
            return self.moments.needs_groups
        return super().needs_groups() or (self.method in BUILT_IN and self.method not in WITHOUT_GROUPS)

    def model_identity(self) -> Any:
        if self.script:
            return self.script.command
        network = self.backbone.model_dump(exclude={"precision"}) if self.backbone else self.features or self.method
        return [network, self.image_size, self.mode]

    def validated_schedules(self) -> list[Schedule]:
        return [] if self.solved or self.script else [self.train]

    def threshold_rule(self) -> Any:
        return self.threshold

    def check(self, cohort: CohortFacts) -> Iterator[str]:
        yield from super().check(cohort)
        yield from checks.problems(self, cohort)

    def describe(self, image_size: int, about: Mapping[str, Any]) -> Description:
        return description.describe(self, image_size, about)
