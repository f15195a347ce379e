"""What defines a metric. Shapes use G groups and D draws."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from fairtrial.evaluation.statistics.resampling import Tallies

Array = Any  # of numpy
Task = Literal["classes", "grades", "values"]  # grades are ordered classes; values are a number for each case
HIGHER, LOWER, NEITHER = 1, -1, 0
ALL, POSITIVE, NEGATIVE, BOTH = ("all",), ("positive",), ("negative",), ("positive", "negative")


@dataclass(frozen=True)
class Metric:
    key: str  # in the params and the result tables
    name: str  # for a reader
    meaning: str
    formula: str
    _: KW_ONLY
    direction: int = HIGHER  # which way is better
    least: float = 0  # the ends of its scale
    largest: float = 1
    tasks: tuple[Task, ...] = ("classes", "grades")  # those in which it has a meaning
    setting: str = ""  # a key of the judge's settings without which it is not measured
    needs_scores: bool = False  # then no threshold changes it
    repeats: str = ""  # a metric that says the same, beside which a table leaves this one out
    # With more than two classes, it is a `mean` over them or over those `occurring` as label or prediction, the
    # `lowest` of them, one `pooled` value, or `undefined`.
    over_classes: Literal["mean", "occurring", "lowest", "pooled", "undefined"] = "mean"
    cells: tuple[str, ...] = BOTH  # the subjects that it rests on, within a group
    leverage: float = 1.0  # how far one of m subjects can move it, times m
    calibrated: bool = True  # if its intervals are not, it never rules a claim out
    # Only for an `AttributeMetric`:
    built_on: tuple[str, ...] = ()  # the groups' own metrics behind it
    if_equal: Literal["zero", "auc", None] = None  # what it is where all groups are equal, if that is known

    @property
    def is_gap(self) -> bool:
        return self.if_equal == "zero"

    @property
    def aim(self) -> str:
        return {HIGHER: "higher", LOWER: "lower", NEITHER: "neither"}[self.direction]


@dataclass(frozen=True)
class GroupMetric(Metric):
    """Has a value for all cases, and one for each group."""

    compute: Callable[["Tallies"], Array]  # [G, the classes that it is a mean over, D]
    _: KW_ONLY
    # One arm's interval: Wilson's for a `share` of cases or pairs; on the `log` scale; `plain` and symmetric; or
    # `skewed`, which allows for a rare case of the largest size.
    interval: Literal["share", "log", "plain", "skewed"] = "share"
    least_variance: float = 0.0  # in a share's interval, as a part of the variance that its count of subjects implies
    calls: Callable[["Tallies"], Array] | None = None  # [G, class, D]: the predictions that it is a share of
    noise: Callable[["Tallies"], Array] | None = None  # as `compute`: what noise alone would give, where 0 is true


@dataclass(frozen=True)
class AttributeMetric(Metric):
    """Has one value for all groups of an attribute.

    Its formulas get an array for each name in `reads`. That of a group metric is [group, class, D]. `aucs` is
    [1 + group, D], with everyone first, and `recalls` is [group x class, D].
    """

    compute: Callable[..., Array]  # [D], or [class, D] to be averaged
    # Linear formulas, each [term, D]. The loss, which is the metric turned so that lower is better, is the mean over
    # terms of their largest. They get the control's observed arrays as `near`, for a metric that must be linearised.
    pieces: Callable[..., list[Array]]
    _: KW_ONLY
    reads: tuple[str, ...]
