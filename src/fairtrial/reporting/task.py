"""How pages see a task: what they call it, and which metrics they show. No other page tells the tasks apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.config.errors import joined
from fairtrial.evaluation.inputs.predictions import Condition
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.metrics.kinds import HIGHER, LOWER
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.reporting.words import quoted

AT_THRESHOLD = ("sensitivity", "specificity", "ppv", "auc")
MEAN_GAP = "A gap is the mean of their gaps, whichever group is behind, so it can exceed the difference of two rows."


@dataclass(frozen=True)
class Breakdown:
    """Results of one kind that have a name in the column `finding`."""

    noun: str  # finding, cut, class or column
    names: Sequence[str]
    metrics: Sequence[str]  # that their table shows
    thresholds: bool = False  # whether each has its own


@dataclass(frozen=True)
class TaskView:
    activity: str  # follows "were compared", as `at telling 3 classes apart` does
    reading: str  # what a figure of the whole task is
    headline: str = "auc"  # by which arms are ranked
    shown: Sequence[str] = AT_THRESHOLD  # in the table by group
    # The gaps that a page looks through, with the metric that each is a gap in.
    gaps: Mapping[str, str] = field(default_factory=lambda: {"tpr_gap": "sensitivity", "fpr_gap": "specificity"})
    is_mean: bool = True  # over classes or findings. A gap is then no difference of two rows
    calls: bool = True  # whether models call cases, so that there are operating points and curves
    classes: Sequence[str] = ()  # of the confusion matrix
    parts: Sequence[Breakdown] = ()
    mapped: str = "positive_auc"  # whose contrasts make the picture of findings by groups
    most_behind: str = "Most under-diagnosed"  # introduces its largest cells
    directions: Mapping[str, int] = field(default_factory=dict)  # in place of the metrics' own

    @property
    def findings(self) -> Breakdown | None:
        """The parts that are tasks of their own, with every metric. Classes are not."""
        return next((parts for parts in self.parts if parts.noun != "class"), None)

    @property
    def averages_findings(self) -> bool:
        return self.findings is not None and self.is_mean and not self.classes

    def direction(self, metric: str) -> int:
        return self.directions.get(metric, METRICS[metric].direction)


def view_of(conditions: Sequence[Condition], classes: Sequence[str], judge: JudgeSettings) -> TaskView:
    """`classes` are those of the whole task, under the user's own names."""
    findings = list(dict.fromkeys(one.finding for one in conditions if one.finding))
    whole = next((one.test for one in conditions if not one.finding), None)
    if conditions[0].test.task == "values":
        return _of_values(findings, lower_is_better=judge.lower_is_better)
    if whole is None:
        return _of_findings(findings)
    cuts = [Breakdown("cut", findings, AT_THRESHOLD, thresholds=True)] if findings else []
    if len(classes) == 2:
        activity = f"at telling {quoted(classes[1])} from {quoted(classes[0])}"
        return TaskView(activity, f"The finding is {quoted(classes[1])}.", is_mean=False, parts=cuts)
    parts = [*cuts, Breakdown("class", classes, AT_THRESHOLD)]
    means = f"Figures are means over them. {MEAN_GAP}"
    if whole.task == "grades":
        activity = f"at telling {len(classes)} ordered grades apart"
        reading = (
            f"The grades are, in order: {'; '.join(classes)}. For all but kappa, each is taken in turn as the finding."
        )
        shown = ("qwk", *AT_THRESHOLD)
        return TaskView(activity, f"{reading} {means}", "qwk", shown, classes=classes, parts=parts)
    reading = f"Each class is taken in turn as the finding: {'; '.join(classes)}. {means}"
    return TaskView(f"at telling {len(classes)} classes apart", reading, classes=classes, parts=parts)


def _of_findings(names: Sequence[str]) -> TaskView:
    parts = [Breakdown("finding", names, AT_THRESHOLD, thresholds=True)]
    if len(names) == 1:
        return TaskView(f"at detecting {quoted(names[0])}", "", is_mean=False, parts=parts)
    reading = f"Figures are unweighted means over the findings. {MEAN_GAP}"
    return TaskView(f"at detecting {len(names)} findings", reading, parts=parts)


def _of_values(names: Sequence[str], *, lower_is_better: bool) -> TaskView:
    better, several = "lower" if lower_is_better else "higher", len(names) > 1
    what = f"{len(names)} columns of values" if several else joined([quoted(name) for name in names]) or "the values"
    reading = "Figures and gaps are unweighted means over the columns."
    return TaskView(
        f"by the mean of {what} ({better} is better)",
        reading if several else "",
        headline="mean",
        shown=("mean",),
        gaps={"mean_gap": "mean"},
        is_mean=several,
        calls=False,
        parts=[Breakdown("column", names, ("mean",))] if several else [],
        mapped="mean",
        most_behind="Furthest behind",
        directions={"mean": LOWER if lower_is_better else HIGHER},
    )
