"""The arms of one condition, with their findings and post-hoc baselines, measured on shared resamples."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, distinct, marked
from fairtrial.evaluation.inputs.predictions import Condition, Split
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.metrics.kinds import LOWER, Metric
from fairtrial.evaluation.result_files import Record, remark_cells
from fairtrial.evaluation.rows import grouped
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.estimates import MeasuredArm
from fairtrial.evaluation.statistics.means import mean_measure, mean_quantities
from fairtrial.evaluation.statistics.measures import measure
from fairtrial.evaluation.statistics.planning import contrasts_of, plan, with_strata
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.statistics.ranks import ranks
from fairtrial.evaluation.statistics.resampling import Resampler
from fairtrial.evaluation.verdicts import arm_guards, posthoc
from fairtrial.evaluation.verdicts.group_names import adjusting_columns, stated_contrasts
from fairtrial.evaluation.warnings import Caution

GUARDING = ("auc", "accuracy", "balanced_accuracy", "mean")  # what the guards read
BY_CLASS = ("auc", "sensitivity", "specificity", "ppv")
HEADLINE = ("mean", "qwk", "auc", "balanced_accuracy")  # arms are ranked by the first that they have


@dataclass(eq=False)
class MeasuredCondition:
    title: str
    settings: JudgeSettings
    splits: dict[str, Split] = field(default_factory=dict)  # by finding. A class, or the findings' mean, has none
    quantities: dict[Key, Quantity] = field(default_factory=dict)
    arms: dict[str, MeasuredArm] = field(default_factory=dict)
    # The arms that each post-hoc baseline was made from, its own first.
    baselines: dict[str, tuple[str, ...]] = field(default_factory=dict)
    labels: dict[str, tuple[Remark, ...]] = field(default_factory=dict)  # by arm: why it cannot settle a claim
    leak: Remark | None = None
    _warnings: dict[tuple[str, str], tuple[Remark, ...]] = field(default_factory=dict)  # by arm and finding
    _changes: dict[tuple[str, str, Key], tuple[float, ...]] = field(default_factory=dict)  # many guards ask for each

    def task_of(self, finding: str) -> str:
        """The finding itself; or for a class, the whole task."""
        return finding if finding in self.splits else ""

    def split(self, finding: str = "") -> Split:
        return self.splits.get(self.task_of(finding)) or next(iter(self.splits.values()))

    @property
    def findings(self) -> list[str]:
        """With the classes, which come last."""
        classes = self.splits[""].classes if "" in self.splits else []
        return [*filter(None, self.splits), *(classes if len(classes) > 2 else [])]

    def has(self, arm: str, finding: str) -> bool:
        return (arm, self.task_of(finding)) in self._warnings

    def warnings(self, arm: str, key: Key) -> list[Remark]:
        """Those of the arm that bear on this quantity."""
        found = self._warnings[arm, self.task_of(key.finding)]
        return [one for one in found if not (METRICS[key.metric].needs_scores and one.kind in arm_guards.OF_CALLS)]

    def warns(self, arm: str, finding: str, kind: Caution) -> bool:
        return any(warning.kind == kind for warning in self._warnings[arm, self.task_of(finding)])

    def quantity(self, key: Key, arm: str, control: str = "") -> Quantity | None:
        """As far as these arms' own predictions define it; None for a group without test cases."""
        if key not in self.quantities:
            return None
        own = self.arms[arm].quantity(key)
        return self.arms[control].narrowed(own) if control else own

    def change(self, arm: str, control: str, quantity: Quantity) -> tuple[float, ...]:
        """The arm's lead as (value, low, high), where positive is good."""
        key, ours, theirs = quantity.key, self.arms[arm], self.arms[control]
        if (arm, control, key) not in self._changes:
            change, sign = ours.values(key) - theirs.values(key), quantity.metric.direction
            ends = -inf, inf
            if quantity.smallest > 1:
                ends = quantity.effect(change, ours.runs(key.finding, theirs), floor=0).interval()
            self._changes[arm, control, key] = (sign * change.value, *sorted(sign * end for end in ends))
        return self._changes[arm, control, key]

    def estimates(self) -> Iterator[Record]:
        ranked = self._ranks()
        for name, arm in self.arms.items():
            for key, quantity in self.quantities.items():
                repeats_base = name in self.baselines and quantity.metric.needs_scores
                if not self.has(name, key.finding) or (repeats_base and key[:2] != ("auc", "")):
                    continue
                estimate, warnings = arm.estimate(key), []
                if not key.group:
                    everyone = self.quantities.get(Key("accuracy", finding=self.task_of(key.finding)), quantity)
                    warnings = [*self.warnings(name, key), self.leak, everyone.uneven]
                yield {
                    "condition": self.title,
                    "arm": name,
                    **key._asdict(),
                    **vars(estimate),
                    **ranked.get((name, key), {}),
                    "adjusted": quantity.adjusted,
                    "cases": quantity.cases,
                    "subjects": quantity.subjects,
                    "seeds": len(set(arm.originals)),
                    **remark_cells(warnings, [*self.labels[name], *estimate.notes, *quantity.notes, *warnings]),
                }

    def _ranks(self) -> dict[tuple[str, Key], Record]:
        arms = [arm for name, arm in self.arms.items() if name not in self.baselines]
        found: dict[tuple[str, Key], Record] = {}
        for finding in dict.fromkeys(["", *self.splits]):
            keys = [Key(metric, finding=finding) for metric in HEADLINE]
            for key in [one for one in keys if all(one in arm.measures for arm in arms)][:1]:
                found |= {(name, key): rank._asdict() for name, rank in ranks(arms, key).items()}
        return found

    def add(
        self,
        condition: Condition,
        labels: Mapping[str, str],
        reservations: Mapping[str, Sequence[str]],
        metrics: Collection[str],
    ) -> None:
        """Measure one finding, or the whole task."""
        settings, finding = self.settings, condition.finding
        baselines = posthoc.baselines(condition, settings)
        split = self.splits[finding] = baselines.test
        contrasts = contrasts_of(split, stated_contrasts(split, settings), adjusting_columns(settings))
        resampler = Resampler(with_strata(split, contrasts), settings.resamples, settings.prevalence, settings.risk)
        of_classes = {one.metric for _, one in settings.claimed() if one.finding}
        own = _metrics(split, settings, {*metrics, *GUARDING})
        by_class = _metrics(split, settings, {*(set(BY_CLASS) & set(metrics)), *of_classes})
        by_class = [one for one in by_class if one.over_classes != "pooled" and one.key != "balanced_accuracy"]
        quantities = plan(split, resampler, contrasts, own, finding, by_class, classes_by_group=bool(of_classes))
        self.quantities |= quantities
        self.baselines |= baselines.origins
        for name, runs in split.runs.items():
            arm = self.arms.setdefault(name, MeasuredArm(name, self.quantities))
            arm.outputs[finding] = runs
            arm.measures |= measure(runs.values(), resampler, quantities.values())
        for name in split.runs:
            sources = baselines.origins.get(name, (name,))
            self.labels[name] = distinct(labels.get(source) for source in sources)
            base = sources[0]  # a post-hoc baseline has the reservations of the arm whose scores it reads
            texts = [f"in {marked('arm', base)}, {text}" for text in reservations.get(base, ())]
            found = [Remark.headed(Caution.RESERVATION, text) for text in texts]
            found += arm_guards.signs_of_trouble(self.arms[name], split, finding, own_scores=base == name)
            self._warnings[name, finding] = distinct([*found, baselines.warnings.get(name)])
        if shared := condition.shared_subjects:
            self.leak = Remark.headed(Caution.SHARED_SUBJECTS, f"{shared:,} test subjects are also in another split")

    def add_mean(self) -> None:
        """Of the findings. It stands for the whole task, and so comes first."""
        parts = dict(self.quantities)
        means = mean_quantities(parts, {finding: split.folds for finding, split in self.splits.items()})
        self.quantities.clear()  # the arms hold this same table
        self.quantities |= means | parts
        for name, arm in self.arms.items():
            for key, quantity in means.items():
                own = [arm.measures.get(key._replace(finding=finding)) for finding in quantity.findings]
                if all(own):
                    arm.measures[key] = mean_measure(list(filter(None, own)))
            warned = [(one, finding) for finding in arm.outputs for one in self._warnings[name, finding]]
            found = [one for one, _ in warned if one.kind == Caution.RESERVATION]
            for kind, pairs in grouped(warned, lambda pair: pair[0].kind).items():
                if kind != Caution.RESERVATION:
                    findings = ", ".join(marked("finding", finding) for _, finding in pairs)
                    found.append(Remark.headed(kind, f"in {marked('arm', name)}, for {findings}"))
            self._warnings[name, ""] = distinct(found)


def _metrics(split: Split, settings: JudgeSettings, names: Collection[str]) -> list[Metric]:
    """Those that have a meaning here, with the groups' own metrics behind any gap."""
    names = {*names, *(base for name in names for base in METRICS[name].built_on)}
    found = [one for one in METRICS.values() if one.key in names and split.task in one.tasks]
    found = [one for one in found if not one.setting or getattr(settings, one.setting)]
    if settings.prevalence and len(split.classes) > 2:  # it is that of the cuts
        found = [one for one in found if one.key not in ("ppv", "npv")]
    lower = settings.lower_is_better and split.task == "values"
    return [replace(one, direction=LOWER) if lower else one for one in found]


def measure_condition(
    findings: Sequence[Condition],
    settings: JudgeSettings,
    labels: Mapping[str, str],
    reservations: Mapping[str, Sequence[str]],
    metrics: Collection[str] = METRICS,
) -> MeasuredCondition:
    """`labels` and `reservations` are by arm. Only `metrics` are measured, with those that the guards need."""
    if settings.prevalence and not any(len(one.test.classes) == 2 for one in findings):
        raise UserError("a `prevalence` is that of one finding, so it needs two classes, findings or a cut of grades")
    measured = MeasuredCondition(findings[0].title, settings)
    for condition in sorted(findings, key=lambda one: bool(one.finding)):
        measured.add(condition, labels, reservations, metrics)
    if "" not in measured.splits:
        measured.add_mean()
    return measured
