"""Seeded predictions tables with a chosen truth, and ways to look results up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import JudgeSettings


def trial(
    arms: Mapping[str, float | tuple[float, float]], cases: int = 1200, seeds: int = 5, run_noise: float = 0.3
) -> pd.DataFrame:
    """Binary runs. An arm's number is the lead of its positives' logits: one, or (female, male)."""
    rng = np.random.default_rng(7)
    label, male, shared = rng.random(cases) < 0.4, rng.random(cases) < 0.5, rng.normal(size=cases)
    ids = [f"{number:05}" for number in range(cases)]
    cohort = pd.DataFrame({"case": ids, "subject": ids, "label": label * 1, "sex": np.where(male, "male", "female")})
    runs = []
    for arm, separation in arms.items():
        signal = label * np.broadcast_to(separation, 2)[male * 1]
        for seed in range(seeds):
            runs.append(
                cohort.assign(arm=arm, seed=seed, score=ndtr(signal + shared + rng.normal(0, run_noise, cases) - 0.8))
            )
    return pd.concat(runs, ignore_index=True)


def claim(*comparisons: dict[str, Any]) -> dict[str, Any]:
    return {"statement": "It helps", "comparisons": [{"arm": "new", "control": "old"} | one for one in comparisons]}


def judged(table: pd.DataFrame, settings: dict[str, Any] | None = None, **options: Any) -> Evaluation:
    return judge(table, JudgeSettings(**{"resamples": 200} | (settings or {})), **options)


def verdict_row(table: pd.DataFrame, **comparison: Any) -> pd.Series:
    """The one row of a claim that `new` beats `old`."""
    return row(judged(table, {"claims": {"c": claim(comparison)}}).comparisons, claim="c")


def row(table: pd.DataFrame, **values: str) -> pd.Series:
    found = table[(table[list(values)] == pd.Series(values)).all(axis=1)]
    assert len(found) == 1, found
    return found.iloc[0]


def estimate(evaluation: Evaluation, metric: str, attribute: str = "", group: str = "", **others: str) -> pd.Series:
    return row(evaluation.estimates, metric=metric, attribute=attribute, group=group, **{"finding": ""} | others)
