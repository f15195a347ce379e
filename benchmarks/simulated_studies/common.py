"""What a generator of studies gives, and small parts that several share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from fairtrial.evaluation.inputs.attributes import UNKNOWN, Attribute
from fairtrial.evaluation.inputs.predictions import Condition, ModelOutput, Split

ARMS = ("arm", "control")
Truth = dict[str, dict[str, float]]  # arm -> measure -> its true value
Runs = dict[str, dict[str, ModelOutput]]  # by arm and seed


@dataclass(frozen=True)
class Study:
    conditions: list[Condition]  # one, or one for each finding
    truth: Truth = field(default_factory=dict)  # where a claim is about this study's own models or sites

    @classmethod
    def of(cls, split: Split, truth: Truth | None = None) -> "Study":
        return cls([Condition("", split, None, 0)], truth or {})


class Generator:
    """Draws studies whose truth is known."""

    def study(self, rng: np.random.Generator) -> Study:
        raise NotImplementedError

    def truth(self, studies: int) -> Truth:
        """What is true of all its studies. If that has no closed form, it is a mean over so many other studies."""
        return {}


def equal_arms(values: dict[str, float]) -> Truth:
    return dict.fromkeys(ARMS, values)


def normal_grid(points: int) -> np.ndarray:
    """Equally likely values of a unit normal, for taking means."""
    return ndtri((np.arange(points) + 0.5) / points)


def correlated(rng: np.random.Generator, correlation: float, shape: Any) -> dict[str, np.ndarray]:
    """Unit normal noise for each arm."""
    shared = correlation**0.5 * rng.normal(size=shape)
    return {arm: shared + (1 - correlation) ** 0.5 * rng.normal(size=shape) for arm in ARMS}


def stratified_folds(rng: np.random.Generator, labels: np.ndarray, folds: int) -> np.ndarray:
    return np.lexsort([rng.random(len(labels)), labels]).argsort() % folds


def numbered(codes: np.ndarray, count: int) -> Attribute:
    """Groups that are named by their numbers. The code `count` is unknown."""
    return Attribute([*map(str, range(count)), UNKNOWN], codes)


def scored(scores: np.ndarray, folds: np.ndarray | None = None, threshold: Any = 0.5) -> ModelOutput:
    return ModelOutput((scores >= threshold).astype(int), scores[None], folds)


def calls_only(predictions: np.ndarray, folds: np.ndarray | None = None) -> ModelOutput:
    return ModelOutput(predictions.astype(int), np.empty((0, len(predictions))), folds)


def one_case_each(
    labels: np.ndarray, runs: Runs, classes: int = 2, group: np.ndarray | None = None, **fields: Any
) -> Split:
    """A split in which each case is its own subject, perhaps in one of two groups."""
    attributes = {} if group is None else {"group": numbered(group, 2)}
    return Split(list(map(str, range(classes))), labels, np.arange(len(labels)), attributes, runs, **fields)
