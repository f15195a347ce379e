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


class SimulatedModels:
    """One `draw` of every arm's predictions for a cohort."""

    def __init__(self, cohort: Cohort, auc: float, draw: int) -> None:
        self.cohort, self.draw = cohort, draw
        self.subjects = cohort.cases["subject"].factorize()[0]
        # An AUC needs a separation of root 2 x ndtri(AUC), and two logits' difference has twice the variance of one.
        self.signal = ndtri(auc) * np.eye(len(cohort.classes))[cohort.cases["label"]]  # [case, class]

    def _noise(self, share: float, source: object) -> np.ndarray:
        rng = np.random.default_rng(derive_seed(source, self.draw))
        of_subjects, of_cases = rng.normal(size=(2, *self.signal.shape))
        return (share * SUBJECT) ** 0.5 * of_subjects[self.subjects] + (share * (1 - SUBJECT)) ** 0.5 * of_cases

    def predictions(self, planned: PlannedArm, seed: int, fold: int | None, data: Data) -> pd.DataFrame:
        model = next(iter(planned.candidates.values())).model_identity()
        run = (planned.condition, planned.arm, seed, fold)
        sources = [(COMMON, "common"), (MODEL, model), (ARM, planned.arm), (RUN, run)]
        noise = sum(self._noise(share, source) for share, source in sources)
        rng = np.random.default_rng(derive_seed("threshold", run, self.draw))
        offsets = rng.normal(0, THRESHOLD_SPREAD, len(self.cohort.classes))
        scores = softmax((self.signal + noise + offsets)[data.scored], axis=1)
        ids = {"condition": planned.condition, "arm": planned.arm, "seed": seed}
        ids |= {} if fold is None else {"fold": fold}
        return scored_cases(self.cohort, data).assign(**ids, **score_columns(scores, None, self.cohort.classes))
