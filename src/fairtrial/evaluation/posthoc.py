"""Baselines that need no training: a binary arm's own scores under thresholds fitted on validation rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fairtrial.errors import UserError
from fairtrial.evaluation.predictions import Condition, ModelOutput, Split
from fairtrial.evaluation.quantities import MIN_SUBJECTS
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.thresholds import threshold_for_share, tuned_threshold


def add_baselines(condition: Condition, settings: JudgeSettings) -> tuple[Split, dict[str, tuple[str, ...]]]:
    """The test split with the baselines as further arms; and for each of those, the arms it was made from."""
    test, val = condition.test, condition.val
    runs, origins = dict(test.runs), {}
    for base in (arm for arm in settings.posthoc if arm in test.runs):
        if len(test.classes) != 2 or not all(len(run.scores) for run in test.runs[base].values()):
            raise UserError(f"post-hoc baselines of '{base}' need two classes and scores")
        if val is None or len(np.unique(val.labels)) < 2:
            raise UserError(f"post-hoc baselines of '{base}' are fitted on rows whose split is val, of both classes")
        for name, sources, fit in _recipes(base, test, val, settings):
            if name in test.runs:
                raise UserError(f"the arm '{name}' has the name of a post-hoc baseline; rename it")
            if missing := [
                (arm, seed) for arm in sources for seed in test.runs[base] if seed not in val.runs.get(arm, {})
            ]:
                raise UserError(f"the baseline '{name}' needs val rows of arm '{missing[0][0]}', seed {missing[0][1]}")
            runs[name] = {
                seed: ModelOutput((run.scores[0] >= fit(seed)).astype(np.int16), run.scores)
                for seed, run in test.runs[base].items()
            }
            origins[name] = sources
    return replace(test, runs=runs), origins


def _recipes(
    base: str, test: Split, val: Split, settings: JudgeSettings
) -> Iterator[tuple[str, tuple[str, ...], Callable[[str], float | np.ndarray]]]:
    """Each baseline's name, its source arms, and its threshold for a seed: one, or one per test case."""

    def tuned(seed: str) -> float:
        return tuned_threshold(val.runs[base][seed].scores[0], val.labels)

    def by_group(attribute: str, seed: str) -> np.ndarray:
        """Every group gets the sensitivity of the tuned threshold. Small groups and `unknown` keep that threshold."""
        scores, positive = val.runs[base][seed].scores[0], val.labels == 1
        thresholds = np.full(len(val.attributes[attribute].groups), tuned(seed))
        sensitivity = float(np.mean(scores[positive] >= thresholds[0]))
        for group in range(len(thresholds) - 1):
            members = positive & (val.attributes[attribute].codes == group)
            if len(np.unique(val.subjects[members])) >= MIN_SUBJECTS:
                thresholds[group] = threshold_for_share(scores[members], sensitivity)
        return thresholds[test.attributes[attribute].codes]

    def matched(method: str, seed: str) -> float:
        return threshold_for_share(val.runs[base][seed].scores[0], val.runs[method][seed].predictions.mean())

    yield f"{base}+tuned", (base,), tuned
    for attribute in test.attributes:
        if " x " not in attribute and attribute in val.attributes:
            yield f"{base}+by_{attribute}", (base,), partial(by_group, attribute)
    pairs = settings.pairs()
    for method in test.runs:
        if (method, base) in pairs or any(f"{base}+at_{method}" in pair for pair in pairs):
            yield f"{base}+at_{method}", (base, method), partial(matched, method)
