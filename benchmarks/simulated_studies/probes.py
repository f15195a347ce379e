"""Exact ridge probes on 40 Gaussian features. A linear model's rates on new cases have a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from fairtrial.evaluation.statistics.thresholds import tuned_threshold
from simulated_studies.common import (
    ARMS,
    Generator,
    Study,
    Truth,
    correlated,
    equal_arms,
    one_case_each,
    scored,
    stratified_folds,
)

FEATURES, PENALTY = 40, 300


def _draw(rng: np.random.Generator, cases: int, signal: float, correlation: float) -> tuple[np.ndarray, dict]:
    """Labels, and each arm's own features. Only the first feature has any signal, or anything in common."""
    labels, features = (rng.random(cases) < 0.3) * 1, {}
    for name, first in correlated(rng, correlation, cases).items():
        features[name] = np.column_stack([first + signal * (labels - 0.5), rng.normal(size=(cases, FEATURES - 1))])
    return labels, features


def _fit(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.linalg.solve(features.T @ features + PENALTY * np.eye(FEATURES), features.T @ (labels - labels.mean()))


def _on_new_cases(weights: np.ndarray, signal: float, threshold: float = 0.0) -> dict[str, float]:
    """The mean values of some models, given as [..., feature]."""
    lead, spread = signal * weights[..., 0], np.linalg.norm(weights, axis=-1)
    return {"AUC": ndtr(lead / spread / 2**0.5).mean(), "sensitivity": ndtr((lead / 2 - threshold) / spread).mean()}


@dataclass(frozen=True)
class FixedSplitProbes(Generator):
    """Five identical seeds, with a threshold from validation cases. The truth is that of the two fitted models."""

    sizes: tuple[int, int, int] = (700, 150, 500)  # training, validation, test

    def study(self, rng: np.random.Generator) -> Study:
        labels, features = _draw(rng, sum(self.sizes), 1.5, 0.9)
        train, val, test = np.split(np.arange(len(labels)), np.cumsum(self.sizes)[:2])
        runs, truth = {}, {}
        for name, own in features.items():
            weights = _fit(own[train], labels[train])
            threshold = tuned_threshold(own[val] @ weights, labels[val])
            output = scored(expit(4 * own[test] @ weights), threshold=expit(4 * threshold))
            runs[name], truth[name] = dict.fromkeys("01234", output), _on_new_cases(weights, 1.5, threshold)
        return Study.of(one_case_each(labels[test], runs), truth)


@dataclass(frozen=True)
class FoldedProbes(Generator):
    """Equal methods in five folds. The truth is their mean over other studies."""

    signal: float
    seeds: int = 3
    cases: int = 400

    def truth(self, studies: int) -> Truth:
        fits = []
        for number in range(2 * studies):
            labels, features = _draw(np.random.default_rng([1, number]), self.cases * 4 // 5, self.signal, 0)
            fits += [_fit(own, labels) for own in features.values()]
            if not self.signal:  # then every model is at chance
                break
        return equal_arms(_on_new_cases(np.array(fits), self.signal))

    def study(self, rng: np.random.Generator) -> Study:
        labels, features = _draw(rng, self.cases, self.signal, 0)
        runs = {name: {} for name in ARMS}
        for seed in range(self.seeds):
            fold = stratified_folds(rng, labels, 5)
            for name, own in features.items():
                weights = np.array([_fit(own[fold != k], labels[fold != k]) for k in range(5)])
                runs[name][str(seed)] = scored(expit(4 * (own * weights[fold]).sum(axis=1)), fold)
        return Study.of(one_case_each(labels, runs))
