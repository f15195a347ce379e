"""The standard test of reader studies, to set beside ours."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtr
from scipy.stats import rankdata

from fairtrial.evaluation.inputs.predictions import Split
from simulated_studies.common import ARMS


def orh_p(split: Split, measure: str) -> Callable[[float], float]:
    """The Obuchowski-Rockette-Hillis test, with seeds as readers and DeLong's covariances by patient.

    It gives the two-sided p-value of a difference.
    """
    positive, influences, values = split.labels == 1, [], []
    for run in (run for arm in ARMS for run in split.runs[arm].values()):
        influence = np.zeros(len(positive))
        if measure == "AUC":
            ranks = rankdata(run.scores[0])
            beaten = (ranks[positive] - rankdata(ranks[positive])) / (~positive).sum()
            beating = 1 - (ranks[~positive] - rankdata(ranks[~positive])) / positive.sum()
            influence[~positive] = (beating - beating.mean()) / len(beating)
        else:
            beaten = run.predictions[positive]
        influence[positive] = (beaten - beaten.mean()) / len(beaten)
        influences.append(np.bincount(split.subjects, influence))
        values.append(beaten.mean())
    differences, by_patient = (np.subtract(*np.split(np.array(one), 2)) for one in (values, influences))
    seeds, covariance = len(differences), by_patient @ by_patient.T
    between = (covariance.sum() - covariance.trace()) / (seeds * (seeds - 1))
    over_seeds = max(differences.var(ddof=1) / seeds, 1e-18)
    variance = over_seeds + max(between, 0)
    df = (seeds - 1) * (variance / over_seeds) ** 2
    return lambda true: 2 * stdtr(df, -abs(differences.mean() - true) / variance**0.5)
