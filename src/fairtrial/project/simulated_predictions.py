"""Made-up predictions for a trial's real cases, from which its standard errors are known before any training.

A case's logit is its class's signal plus normal noise of variance 1, which is divided as below.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from fairtrial.cohorts.cohort import Cohort
from fairtrial.storage.digests import derive_seed
from fairtrial.training.data import Data
from fairtrial.trials.arms import PlannedArm
from fairtrial.trials.scores import score_columns, scored_cases

AUC = 0.8
# The shares of the noise that all arms have in common, that go with a model, with an arm, and with a run.
COMMON, MODEL, ARM, RUN = 0.55, 0.25, 0.05, 0.15
SUBJECT = 0.5  # of each, the share that a subject's cases have in common
THRESHOLD_SPREAD = 0.2  # between runs, in standard deviations of the noise


class Assumed:
    def __init__(self, cohort: Cohort, auc: float = AUC) -> None:
        self.cohort, self.separation = cohort, 2**0.5 * ndtri(auc)
        self.subjects = cohort.cases["subject"].factorize()[0]
        self.classes = len(cohort.classes)

    def _noise(self, share: float, *source: object) -> np.ndarray:
        rng, shape = np.random.default_rng(derive_seed(*source)), (len(self.subjects), self.classes)
        return (share * SUBJECT) ** 0.5 * rng.normal(size=shape)[self.subjects] + (
            share * (1 - SUBJECT)
        ) ** 0.5 * rng.normal(size=shape)

    def predictions(self, planned: PlannedArm, seed: int, fold: int | None, data: Data, draw: int) -> pd.DataFrame:
        model, run = (
            next(iter(planned.candidates.values())).model_identity(),
            (planned.condition, planned.arm, seed, fold),
        )
        sources = [(COMMON, "common"), (MODEL, model), (ARM, planned.arm), (RUN, run)]
        noise = sum(self._noise(share, source, draw) for share, source in sources)
        labels = np.eye(self.classes)[self.cohort.cases["label"]]
        offsets = np.random.default_rng(derive_seed("threshold", run, draw)).normal(0, THRESHOLD_SPREAD, self.classes)
        # Two logits' difference has twice the signal and twice the variance, hence the root.
        scores = softmax((self.separation / 2**0.5 * labels + noise + offsets)[data.scored], axis=1)
        ids = {
            "condition": planned.condition,
            "arm": planned.arm,
            "seed": seed,
            **({} if fold is None else {"fold": fold}),
        }
        return scored_cases(self.cohort, data).assign(**ids, **score_columns(scores, None, self.cohort.classes))
