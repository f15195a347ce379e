"""Baselines that need no training: a binary arm's own scores under thresholds fitted on validation rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, marked
from fairtrial.evaluation.inputs.attributes import Attribute
from fairtrial.evaluation.inputs.predictions import Condition, ModelOutput, Split
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.evaluation.statistics.thresholds import threshold_for_share, threshold_for_target, tuned_threshold
from fairtrial.evaluation.warnings import Caution


@dataclass
class Baselines:
    test: Split  # with the baselines as further arms
    origins: dict[str, tuple[str, ...]]  # the arms that each was made from
    warnings: dict[str, Remark]
    thresholds: dict[str, list[float]]  # the distinct ones of each seed


def baselines(condition: Condition, settings: JudgeSettings) -> Baselines:
    test = condition.test
    runs, origins, warnings = dict(test.runs), {}, {}
    fitted: dict[str, list[float]] = {}
    # Grades have no threshold. Their cuts do, and `load` refuses post-hoc baselines where there is no cut.
    for base in (arm for arm in settings.posthoc if arm in test.runs and test.task != "grades"):
        if len(test.classes) != 2 or not all(len(run.scores) for run in test.runs[base].values()):
            raise UserError(f"post-hoc baselines of '{base}' need two classes and scores")
        for name, sources, fit in _recipes(base, test, settings):
            if name in test.runs:
                raise UserError(f"the arm '{name}' has the name of a post-hoc baseline; rename it")
            runs[name], origins[name] = {}, sources
            sharing: set[str] = set()
            for seed, run in test.runs[base].items():
                thresholds = np.empty(len(test.labels))
                for cases, val in _validation(condition, run, seed, base):
                    if missing := [arm for arm in sources if seed not in val.runs.get(arm, {})]:
                        raise UserError(f"the baseline '{name}' needs val rows of arm '{missing[0]}', seed {seed}")
                    thresholds[cases] = np.broadcast_to(fit(_Fitting(val, base, seed, sharing)), len(cases))[cases]
                fitted.setdefault(name, []).extend(np.unique(thresholds).tolist())
                runs[name][seed] = replace(run, predictions=(run.scores[0] >= thresholds).astype(np.int16))
            if sharing:
                groups = ", ".join(sorted(sharing))
                text = f"in {marked('arm', name)}, {groups} had under {MIN_SUBJECTS} positive validation subjects"
                warnings[name] = Remark.headed(Caution.SHARED_THRESHOLD, f"{text}, and kept the shared threshold")
    return Baselines(replace(test, runs=runs), origins, warnings, fitted)


def _validation(condition: Condition, run: ModelOutput, seed: str, base: str) -> Iterator[tuple[np.ndarray, Split]]:
    """For each of a seed's models: which test cases it scored, and its validation rows."""
    if run.folds is None:
        models = [(np.ones(len(run.predictions), bool), condition.val)]
    else:
        models = [
            (run.folds == fold, condition.val_by_fold.get((seed, fold))) for fold in np.unique(run.folds).tolist()
        ]
    for cases, val in models:
        if val is None or len(np.unique(val.labels)) < 2:
            each = f" of {condition.finding}" if condition.finding else ""
            each += "" if run.folds is None else ", in each fold"
            raise UserError(
                f"post-hoc baselines of '{base}' are fitted on rows whose split is val, of both classes{each}"
            )
        yield cases, val


@dataclass
class _Fitting:
    """The thresholds of one model."""

    val: Split
    base: str
    seed: str
    sharing: set[str]  # collects the groups that get no threshold of their own

    @property
    def scores(self) -> np.ndarray:
        return self.val.runs[self.base][self.seed].scores[0]

    def tuned(self) -> float:
        return tuned_threshold(self.scores, self.val.labels)

    def at_target(self, metric: str, target: float) -> float:
        return threshold_for_target(self.scores, self.val.labels, metric, target)

    def matched(self, method: str) -> float:
        return threshold_for_share(self.scores, self.val.runs[method][self.seed].predictions.mean())

    def by_group(self, name: str, tested: Attribute) -> np.ndarray:
        """Every group gets the sensitivity of the tuned threshold. Small groups and `unknown` keep that threshold."""
        val, positive = self.val, self.val.labels == 1
        thresholds = np.full(len(tested.groups), self.tuned())
        sensitivity = float(np.mean(self.scores[positive] >= thresholds[0]))
        for code, group in enumerate(tested.groups[:-1]):
            members = positive & (name in val.attributes and val.attributes[name].codes == code)
            if len(np.unique(val.subjects[members])) >= MIN_SUBJECTS:
                thresholds[code] = threshold_for_share(self.scores[members], sensitivity)
            elif code in tested.codes:
                self.sharing.add(f"'{marked('group', group, name)}'")
        return thresholds[tested.codes]


def _recipes(
    base: str, test: Split, settings: JudgeSettings
) -> Iterator[tuple[str, tuple[str, ...], Callable[[_Fitting], float | np.ndarray]]]:
    """Each baseline's name, its source arms, and its threshold for a model: one, or one per test case."""
    yield f"{base}+tuned", (base,), _Fitting.tuned
    for metric, target in settings.operating_point.items():
        yield f"{base}+{metric}", (base,), partial(_Fitting.at_target, metric=metric, target=target)
    for name, attribute in test.attributes.items():
        if " x " not in name:
            yield f"{base}+by_{name}", (base,), partial(_Fitting.by_group, name=name, tested=attribute)
    pairs = settings.pairs()
    for method in test.runs:
        if (method, base) in pairs or any(f"{base}+at_{method}" in pair for pair in pairs):
            yield f"{base}+at_{method}", (base, method), partial(_Fitting.matched, method=method)
