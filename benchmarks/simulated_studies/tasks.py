"""Tasks other than one binary finding: many classes, several findings, grades, and a number for each case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr

from fairtrial.evaluation.inputs.predictions import Condition, ModelOutput
from simulated_studies.common import (
    ARMS,
    Generator,
    Study,
    Truth,
    calls_only,
    correlated,
    equal_arms,
    normal_grid,
    one_case_each,
    scored,
)

CUT = ">=2"
_LESIONS = np.array([1239, 458, 450, 264, 114, 80, 69, 60])  # the classes of a sample of ISIC 2019
_SEXES = np.array([1524, 1180, 30])  # of the same; the last are unknown


@dataclass(frozen=True)
class EightClasses(Generator):
    """One run of each arm. The true class leads by `lead` in its logit, less the arm's `gap` in the second group."""

    gaps: tuple[float, float] = (0.0, 0.0)
    lead: float = 1.7  # an accuracy of 0.62
    correlation: float = 0.99

    def truth(self, studies: int) -> Truth:
        def recall(lead: float) -> float:
            return (ndtr(normal_grid(100_000) + lead) ** (len(_LESIONS) - 1)).mean()

        gaps = zip(ARMS, self.gaps, strict=True)
        return {name: {"eopp1": recall(self.lead) - recall(self.lead - gap)} for name, gap in gaps}

    def study(self, rng: np.random.Generator) -> Study:
        labels, group = (rng.choice(len(own), own.sum(), p=own / own.sum()) for own in (_LESIONS, _SEXES))
        true_class, runs = np.eye(len(_LESIONS))[labels], {}
        noise = correlated(rng, self.correlation, true_class.shape)
        for name, gap in zip(ARMS, self.gaps, strict=True):
            logits = (self.lead - gap * (group[:, None] == 1)) * true_class + noise[name]
            runs[name] = {"0": calls_only(logits.argmax(axis=1))}
        return Study.of(one_case_each(labels, runs, len(_LESIONS), group))


@dataclass(frozen=True)
class Twins(Generator):
    """Arms that differ in one case of 2,800, in eight classes. Neither has a gap."""

    def truth(self, studies: int) -> Truth:
        return equal_arms({"eopp1": 0.0})

    def study(self, rng: np.random.Generator) -> Study:
        labels, group = np.arange(2800) % 8, (np.arange(2800) // 8 % 3 > 0) * 1
        called = (labels + (rng.random(2800) >= 0.55)) % 8
        other = (called + (np.arange(2800) == rng.integers(2800))) % 8
        runs = {"arm": {"0": calls_only(other)}, "control": {"0": calls_only(called)}}
        return Study.of(one_case_each(labels, runs, 8, group))


@dataclass(frozen=True)
class Findings(Generator):
    """One run of each arm. A case's findings go together, as do its errors, and a tenth of the labels are masked."""

    leads: tuple[float, ...] = (0.15, 0.15, 0.15, 0.15)  # of the arm, in each finding's separation
    prevalences: tuple[float, ...] = (0.3, 0.2, 0.1, 0.05)
    cases: int = 1000

    def truth(self, studies: int) -> Truth:
        found = {}
        for name, separations in zip(ARMS, self._separations(), strict=True):
            aucs = ndtr(separations / 2**0.5)
            found[name] = {"AUC": aucs.mean(), "sensitivity": ndtr(separations - 0.65).mean(), "all AUCs": aucs.min()}
        return found

    def study(self, rng: np.random.Generator) -> Study:
        shape, conditions = (len(self.leads), self.cases), []
        illness = (rng.normal(size=self.cases) + rng.normal(size=shape)) / 2**0.5
        labels = (ndtr(illness) < np.c_[list(self.prevalences)]) * 1
        of_case, of_finding = correlated(rng, 0.8, self.cases), correlated(rng, 0.8, shape)
        scores = {
            name: expit(separations[:, None] * labels + (of_case[name] + of_finding[name]) / 2**0.5 - 0.65)
            for name, separations in zip(ARMS, self._separations(), strict=True)
        }
        for finding, own in enumerate(labels):
            known = np.flatnonzero(rng.random(self.cases) < 0.9)
            runs = {name: {"0": scored(scores[name][finding, known])} for name in ARMS}
            split = replace(one_case_each(own[known], runs), subjects=known, population=self.cases)
            conditions.append(Condition("", split, None, 0, finding=f"finding {finding}"))
        return Study(conditions)

    def _separations(self) -> np.ndarray:  # [arm, finding]
        return 1.3 + np.outer([1, 0], self.leads)


@dataclass(frozen=True)
class Grades(Generator):
    """One run of each arm reads the grade with normal noise, and rounds it. Most cases are of grade 0."""

    errors: tuple[float, float] = (0.6, 0.7)  # that noise's standard deviation, for the arm and the control
    cases: int = 500
    shares = np.array([0.73, 0.07, 0.15, 0.03, 0.02])

    def truth(self, studies: int) -> Truth:
        grades, found = np.arange(5), {}
        steps, severe = grades[:, None] - grades, grades >= 2
        for name, error in zip(ARMS, self.errors, strict=True):
            up_to = ndtr((np.r_[grades[:-1] + 0.5, np.inf] - grades[:, None]) / error)
            confusion = self.shares[:, None] * np.diff(up_to, prepend=0)
            chance = np.outer(self.shares, confusion.sum(axis=0))
            pairs = np.outer(self.shares * severe, self.shares * ~severe)
            found[name] = {
                "qwk": 1 - (confusion * steps**2).sum() / (chance * steps**2).sum(),
                "AUC of a cut": np.average(ndtr(steps / error / 2**0.5), weights=pairs),
                "sensitivity of a cut": np.average(ndtr((grades - 1.5) / error), weights=self.shares * severe),
            }
        return found

    def study(self, rng: np.random.Generator) -> Study:
        labels, noise = rng.choice(5, self.cases, p=self.shares), correlated(rng, 0.7, self.cases)
        read = {name: labels + error * noise[name] for name, error in zip(ARMS, self.errors, strict=True)}
        graded = {name: {"0": calls_only(own.round().clip(0, 4))} for name, own in read.items()}
        cut = {name: {"0": scored(expit(own - 1.5))} for name, own in read.items()}
        whole = Condition("", one_case_each(labels, graded, 5, task="grades"), None, 0)
        return Study([whole, Condition("", one_case_each((labels >= 2) * 1, cut), None, 0, finding=CUT)])


@dataclass(frozen=True)
class Dice:
    """An organ is missed, partly found, or found well.

    The defaults are fitted by eye to the kidneys of the Touchstone benchmark's 19 models: a mean of 0.76, a median of
    0.93 and a standard deviation of 0.33.
    """

    missed: float = 0.08
    partly: float = 0.18
    well: tuple[float, float] = (40, 2.6)  # of a beta distribution

    @cached_property
    def _quantiles(self) -> tuple[np.ndarray, np.ndarray]:
        steps, poor = np.linspace(0, 1, 200), self.missed + self.partly
        places = np.r_[self.missed + self.partly * steps, poor + (1 - poor) * steps[1:]]
        return places, np.r_[0.85 * steps**1.5, stats.beta.ppf(steps[1:], *self.well)]

    def __call__(self, quality: np.ndarray) -> np.ndarray:
        return np.interp(ndtr(quality), *self._quantiles)


@dataclass(frozen=True)
class Distance:
    """A log-normal distance in millimetres, as a surface distance is when a stray voxel now and then lies far off."""

    median: float = 4.0
    spread: float = 1.2  # of its logarithm

    def __call__(self, quality: np.ndarray) -> np.ndarray:
        return self.median * np.exp(-self.spread * quality)


@dataclass(frozen=True)
class Values(Generator):
    """A case's value follows from a unit normal quality, which is lower by `gap` in the second of two groups."""

    arm: Dice | Distance
    control: Dice | Distance
    cases: int
    gap: float = 0.0
    seeds: int = 1

    def truth(self, studies: int) -> Truth:
        found = {}
        for name, value in zip(ARMS, (self.arm, self.control), strict=True):
            first, second = (value(normal_grid(1_000_000) - gap).mean() for gap in (0, self.gap))
            found[name] = {"mean": (first + second) / 2, "mean contrast": second - first}
            found[name]["mean_gap"] = abs(second - first)
        return found

    def study(self, rng: np.random.Generator) -> Study:
        group, blank = rng.integers(2, size=self.cases), np.zeros(self.cases, int)
        kept, runs = correlated(rng, 0.88, self.cases), {}
        for name, value in zip(ARMS, (self.arm, self.control), strict=True):
            quality = 0.9**0.5 * kept[name] + 0.1**0.5 * rng.normal(size=(self.seeds, self.cases)) - self.gap * group
            runs[name] = {str(seed): ModelOutput(blank, value(own)[None]) for seed, own in enumerate(quality)}
        return Study.of(one_case_each(blank, runs, 1, group, task="values"))
