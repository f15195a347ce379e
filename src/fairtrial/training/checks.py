"""Why an arm cannot run, and other advice. This is no part of a run's key, and imports no numerical library."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fairtrial.config.settings import suggest

if TYPE_CHECKING:
    from fairtrial.training.settings import Arm

OR_THE_CPU = "To run on the CPU, set FAIRTRIAL_DEVICE=cpu."
TO_SAVE_MEMORY = "lower `train.batch_size`"


@dataclass(frozen=True)
class CohortFacts:
    """None stands for what is not known until the data are read."""

    image_size: int  # 0 with given features
    attributes: list[str]
    grouped: list[str]  # the attributes that have groups: a number needs bins
    reporters: list[str]
    classes: list[str] | None = None
    has_notes: bool | None = None
    features: list[str] = field(default_factory=list)  # the names of the given ones, which take the place of images
    task: str = "classes"  # or grades, or findings
    has_cuts: bool = False


def problems(arm: "Arm", cohort: CohortFacts) -> Iterator[str]:
    yield from _check_inputs(arm, cohort)
    yield from check_groups(arm.attribute, cohort)
    yield from check_groups(arm.shortcut.attribute if arm.shortcut else None, cohort)
    reporter = arm.reporter()
    if reporter and reporter not in cohort.reporters:
        yield f"unknown reporter '{reporter}' ({suggest(reporter, cohort.reporters)})"
    if cohort.task == "findings":
        yield from _check_findings(arm)
    elif cohort.has_cuts and not arm.DOES_FINDINGS:
        yield "this study fits no threshold to a `cut`. Use the study classifier, or merge the grades with `classes`"
    elif arm.threshold_rule() not in (None, "tuned") and len(cohort.classes or ()) > 2 and not cohort.has_cuts:
        yield "`threshold` is for two classes, findings, or the cuts of grades"


def _check_findings(arm: "Arm") -> Iterator[str]:
    problem = "needs one class for each case, and the cohort has `findings`"
    one_finding = "make a cohort of one finding, with `positive` and without `findings`"
    if not arm.DOES_FINDINGS:
        yield f"this study {problem}. Use the study classifier, or {one_finding}"
    elif "class" in arm.train.balance and not arm.script:
        yield f"`train.balance: {arm.train.balance}` {problem}. Use `method: balance_classes` or `balance_cells`"
    if arm.shortcut and not arm.shortcut.classes:
        yield "name the findings that the `shortcut` goes with, as its `classes`"


def _check_inputs(arm: "Arm", cohort: CohortFacts) -> Iterator[str]:
    name = getattr(arm, "features", None)
    if name and name not in cohort.features:
        yield f"the cohort has no features '{name}' ({suggest(name, cohort.features)})"
    elif cohort.features and not hasattr(arm, "features"):
        yield "this study needs images, and the cohort has only features. Those go with the study classifier"
    elif cohort.features and not name:
        yield f"the cohort has no images, so give the arm `features` ({', '.join(cohort.features)}) and no `backbone`"


def check_groups(attribute: str | None, cohort: CohortFacts) -> Iterator[str]:
    if attribute and attribute not in cohort.attributes:
        yield f"unknown attribute '{attribute}' ({suggest(attribute, cohort.attributes)})"
    elif attribute and attribute not in cohort.grouped:
        yield f"{attribute} is a number, so the cohort needs `bins` for it"


def emulated(device: str) -> str:
    return (
        f"bfloat16 is only emulated on this machine ({device}), which can be many times slower than float32. "
        "Set `precision: float32` wherever the params say bfloat16."
    )


@dataclass(frozen=True)
class ModelInput:
    """The images that a pretrained model is given."""

    model: str
    size: int
    normalisation: str
    own_size: int | None = None
    caveat: str = ""

    def __str__(self) -> str:
        own = self.own_size
        made_for = "" if own is None else ", its own size" if own == self.size else f" (its own size is {own} px)"
        return f"{self.model} gets images of {self.size} px{made_for}: {self.normalisation}. {self.caveat}".strip()
