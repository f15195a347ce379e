"""Made-up predictions for a trial's real cases, from which its standard errors are known before any training.

A case's logit is its label's signal plus normal noise of variance 1, which is divided as below.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

from fairtrial.cohorts.cohort import Cohort
from fairtrial.storage.digests import derive_seed
from fairtrial.training.data import Data
from fairtrial.training.result import Result
from fairtrial.trials.arms import PlannedArm
from fairtrial.trials.prediction_rows import prediction_rows

AUC = 0.8
# The shares of the noise that all arms have in common, that go with a model, with an arm, and with a run.
COMMON, MODEL, ARM, RUN = 0.55, 0.25, 0.05, 0.15
SUBJECT = 0.5  # of each, the share that a subject's cases have in common
THRESHOLD_SPREAD = 0.2  # between runs, in standard deviations of the noise


class SimulatedModels:
    """One `draw` of every arm's predictions for a cohort."""

    def __init__(self, cohort: Cohort, auc: float, draw: int) -> None:
        self.cohort, self.draw = cohort, draw
        self.subjects = cohort.cases["subject"].factorize()[0]
        self.separation = 2**0.5 * ndtri(auc)  # of two normal distributions with this AUC
        self.shape = len(cohort.cases), 1 if cohort.task == "grades" else len(cohort.classes)
        self._scores = {"classes": self._of_classes, "grades": self._of_grades, "findings": self._of_findings}[
            cohort.task
        ]

    def _of_classes(self, noise: np.ndarray) -> np.ndarray:
        """Two logits' difference has twice the variance of one."""
        return softmax(self.separation / 2**0.5 * self.cohort.marks().to_numpy() + noise, axis=1)

    def _of_findings(self, noise: np.ndarray) -> np.ndarray:
        return expit(self.separation * (self.cohort.labels - 0.5) + noise)

    def _of_grades(self, noise: np.ndarray) -> np.ndarray:
        """One severity for each case, so that errors fall on near grades. The lower and upper grades have the AUC."""
        labels, grades = self.cohort.labels, np.arange(len(self.cohort.classes))
        step = self.separation / (len(grades) / 2)
        severity, centres = step * labels[:, None] + noise, step * grades
        return softmax(-((severity - centres) ** 2) / 2, axis=1)

    def _noise(self, share: float, source: object) -> np.ndarray:
        rng = np.random.default_rng(derive_seed(source, self.draw))
        of_subjects, of_cases = rng.normal(size=(2, *self.shape))
        return (share * SUBJECT) ** 0.5 * of_subjects[self.subjects] + (share * (1 - SUBJECT)) ** 0.5 * of_cases

    def predictions(self, planned: PlannedArm, seed: int, fold: int | None, data: Data) -> pd.DataFrame:
        model = next(iter(planned.candidates.values())).model_identity()
        run = (planned.condition, planned.arm, seed, fold)
        sources = [(COMMON, "common"), (MODEL, model), (ARM, planned.arm), (RUN, run)]
        noise = sum(self._noise(share, source) for share, source in sources)
        rng = np.random.default_rng(derive_seed("threshold", run, self.draw))
        offsets = rng.normal(0, THRESHOLD_SPREAD, self.shape[1])
        result = Result(self._scores(noise + offsets)[data.scored])
        ids = {"condition": planned.condition, "arm": planned.arm, "seed": seed}
        ids |= {} if fold is None else {"fold": fold}
        return prediction_rows(self.cohort, data, result).assign(**ids)
