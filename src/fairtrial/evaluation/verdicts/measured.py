"""The arms of one condition, with their post-hoc baselines, measured on shared resamples."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from fairtrial.config.remarks import Remark, distinct
from fairtrial.evaluation.inputs.predictions import Condition, Split
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.result_files import Record, remark_cells
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.estimates import MeasuredArm
from fairtrial.evaluation.statistics.inference import Effect
from fairtrial.evaluation.statistics.quantities import Key, Quantity, plan
from fairtrial.evaluation.statistics.resampling import Resampler
from fairtrial.evaluation.verdicts import arm_guards, posthoc
from fairtrial.evaluation.verdicts.group_names import stated_contrasts
from fairtrial.evaluation.warnings import Caution

GUARDING = ("auc", "accuracy", "balanced_accuracy", "tpr", "fpr", "positive_rate")  # what the guards read


@dataclass(frozen=True)
class MeasuredCondition:
    title: str
    split: Split
    quantities: dict[Key, Quantity]
    arms: dict[str, MeasuredArm]
    baselines: dict[str, tuple[str, ...]]  # the arms that each post-hoc baseline was made from, its own first
    labels: dict[str, tuple[Remark, ...]]  # by arm: why it cannot settle a claim
    warnings: dict[str, tuple[Remark, ...]]  # by arm
    leak: Remark | None
    _changes: dict[tuple[str, str, Key], tuple[float, ...]] = field(default_factory=dict)  # many guards ask for each

    def warns(self, arm: str, kind: Caution) -> bool:
        return any(warning.kind == kind for warning in self.warnings[arm])

    def quantity(self, key: Key, *arms: str) -> Quantity | None:
        """As far as these arms' own predictions define it; None for a group without test cases."""
        if (quantity := self.quantities.get(key)) is None:
            return None
        for arm in arms:
            quantity = self.arms[arm].narrowed(quantity)
        return quantity

    def change(self, arm: str, control: str, quantity: Quantity) -> tuple[float, ...]:
        """The arm's lead as (value, low, high), where positive is good."""
        key = quantity.key
        if (arm, control, key) not in self._changes:
            change, sign = self.arms[arm].values(key) - self.arms[control].values(key), quantity.metric.direction
            ends = Effect(change, quantity.sample_size).interval() if quantity.smallest > 1 else (-inf, inf)
            self._changes[arm, control, key] = (sign * change.value, *sorted(sign * end for end in ends))
        return self._changes[arm, control, key]

    def estimates(self) -> Iterator[Record]:
        for name, arm in self.arms.items():
            of_arm = [*self.warnings[name], self.leak, self.quantities[Key("accuracy")].uneven]
            for key, quantity in self.quantities.items():
                if name in self.baselines and quantity.metric.needs_scores and key != Key("auc"):
                    continue  # these are the base arm's own
                estimate, warnings = arm.estimate(key), [] if key.group else of_arm
                yield {
                    "condition": self.title,
                    "arm": name,
                    **key._asdict(),
                    **vars(estimate),
                    "cases": quantity.cases,
                    "subjects": quantity.subjects,
                    "seeds": len(arm.runs),
                    **remark_cells(warnings, [*self.labels[name], *estimate.notes, *quantity.notes, *warnings]),
                }


def measure_condition(
    condition: Condition,
    settings: JudgeSettings,
    labels: Mapping[str, str],
    reservations: Mapping[str, Sequence[str]],
    metrics: Collection[str] = METRICS,
) -> MeasuredCondition:
    """`labels` and `reservations` are by arm. Only `metrics` are measured, with those that the guards need."""
    baselines = posthoc.baselines(condition, settings)
    split, contrasts = baselines.test, stated_contrasts(baselines.test, settings)
    resampler = Resampler(split, settings.resamples, settings.prevalence, settings.risk)
    quantities = plan(split, resampler, contrasts, {*metrics, *GUARDING})
    arms = {name: MeasuredArm(name, runs, resampler, quantities) for name, runs in split.runs.items()}

    own_labels, warnings = {}, {}
    for name, arm in arms.items():
        sources = baselines.origins.get(name, (name,))
        own_labels[name] = distinct(labels.get(source) for source in sources)
        base = sources[0]  # a post-hoc baseline has the reservations of the arm whose scores it reads
        found = [
            *(Remark.headed(Caution.RESERVATION, f"in {base}, {text}") for text in reservations.get(base, ())),
            arm_guards.near_constant(arm, split.labels),
            arm_guards.below_majority(arm, split.labels),
            *([] if name in baselines.origins else arm_guards.doubtful_scores(arm)),
            baselines.warnings.get(name),
        ]
        warnings[name] = distinct(found)
    leak = None
    if shared := condition.shared_subjects:
        leak = Remark.headed(Caution.SHARED_SUBJECTS, f"{shared:,} test subjects are also in another split")
    return MeasuredCondition(condition.title, split, quantities, arms, baselines.origins, own_labels, warnings, leak)
