"""A linear probe: how much of a target can be read from fixed features."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def probe(features: np.ndarray, targets: np.ndarray, held_out: np.ndarray, classes: int) -> np.ndarray:
    """Probabilities for `held_out`, (rows, classes), from logistic regression of `targets` on `features`."""
    scores, seen = np.zeros((len(held_out), classes)), np.unique(targets)
    if len(seen) == 1:
        scores[:, seen] = 1
        return scores
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300)).fit(features, targets)
    scores[:, seen] = model.predict_proba(held_out)
    return scores
