"""Made-up scores of one case for each subject, whose true values are sums over a grid or have a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr

from fairtrial.evaluation.statistics.thresholds import tuned_threshold
from simulated_studies.common import (
    ARMS,
    Generator,
    Study,
    Truth,
    calls_only,
    correlated,
    equal_arms,
    normal_grid,
    numbered,
    one_case_each,
    scored,
    stratified_folds,
)

RISK, STATED_PREVALENCE = 0.2, 0.02  # for the judge's settings


@dataclass(frozen=True)
class Scorer:
    """A score is expit(scale x z + offset), where z is unit normal noise, plus `separation` if it is positive."""

    separation: float = 1.3
    scale: float = 1.0
    offset: float = -0.65

    @classmethod
    def calibrated(cls, separation: float, prevalence: float) -> "Scorer":
        return cls(separation, separation, logit(prevalence) - separation**2 / 2)

    def values(self, prevalence: float) -> dict[str, float]:
        noise = normal_grid(200_000)
        negatives, positives = (self.scale * (noise + lead) + self.offset for lead in (0, self.separation))

        def mean(of_positives: np.ndarray, of_negatives: np.ndarray) -> float:
            return prevalence * of_positives.mean() + (1 - prevalence) * of_negatives.mean()

        def ppv(tpr: np.ndarray, fpr: np.ndarray, share: float) -> np.ndarray:
            return share * tpr / (share * tpr + (1 - share) * fpr)

        tpr, fpr, odds = (positives >= 0).mean(), (negatives >= 0).mean(), RISK / (1 - RISK)
        return {
            "AUC": ndtr(self.separation / 2**0.5),
            "sensitivity": tpr,
            "ppv": ppv(tpr, fpr, prevalence),
            "npv": ppv(1 - fpr, 1 - tpr, 1 - prevalence),
            "reweighted ppv": ppv(tpr, fpr, STATED_PREVALENCE),
            "reweighted npv": ppv(1 - fpr, 1 - tpr, 1 - STATED_PREVALENCE),
            "brier": mean(expit(-positives) ** 2, expit(negatives) ** 2),
            "auprc": ppv(ndtr(-noise), ndtr(-noise - self.separation), prevalence).mean(),
            "slope": self.separation / self.scale,
            "intercept": brentq(lambda a: mean(expit(positives + a), expit(negatives + a)) - prevalence, -9, 9),
            "net_benefit": mean(positives >= logit(RISK), -odds * (negatives >= logit(RISK))),
        }


@dataclass(frozen=True)
class Binormal(Generator):
    """Two fixed scorers. With folds, each seed only deals the same scores to other folds."""

    arm: Scorer = Scorer()
    control: Scorer = Scorer()
    cases: int = 1000
    prevalence: float = 0.3
    correlation: float = 0.8  # of the arms' noise
    seeds: int = 1
    folds: int = 1

    def truth(self, studies: int) -> Truth:
        return {"arm": self.arm.values(self.prevalence), "control": self.control.values(self.prevalence)}

    def study(self, rng: np.random.Generator) -> Study:
        labels, runs = (rng.random(self.cases) < self.prevalence) * 1, {}
        noise = correlated(rng, self.correlation, self.cases)
        folds = [stratified_folds(rng, labels, self.folds) if self.folds > 1 else None for _ in range(self.seeds)]
        for name, scorer in zip(ARMS, (self.arm, self.control), strict=True):
            scores = expit(scorer.scale * (scorer.separation * labels + noise[name]) + scorer.offset)
            runs[name] = {str(seed): scored(scores, fold) for seed, fold in enumerate(folds)}
        return Study.of(one_case_each(labels, runs))


@dataclass(frozen=True)
class FewSeeds(Generator):
    """Equal arms with run noise of 0.02 in AUC, and case noise that each arm keeps over its seeds."""

    seeds: int = 2
    cases: int = 2000

    def truth(self, studies: int) -> Truth:
        values = {"AUC": ndtr(1.3 / (2 + 0.12**2) ** 0.5), "sensitivity": ndtr(0.65 / (1 + 0.06**2) ** 0.5)}
        return equal_arms(values)

    def study(self, rng: np.random.Generator) -> Study:
        labels, shared, runs = (rng.random(self.cases) < 0.3) * 1, rng.normal(size=self.cases), {}
        for name in ARMS:
            kept = 0.9 * shared + 0.4 * rng.normal(size=self.cases)
            signal = rng.normal(1.3, 0.12, (self.seeds, 1)) * (labels - 0.5)
            scores = expit(signal + kept + 0.173 * rng.normal(size=signal.shape))
            runs[name] = {str(seed): scored(own) for seed, own in enumerate(scores)}
        return Study.of(one_case_each(labels, runs))


@dataclass(frozen=True)
class TunedInFolds(Generator):
    """Equal fixed scorers. Each run tunes its threshold on 15% of the other folds, so all tune on the same cohort."""

    seeds: int = 6
    cases: int = 1000

    def truth(self, studies: int) -> Truth:
        """The method's: the sensitivity on new cases, over all thresholds that other studies tune."""
        cuts = [self._drawn(np.random.default_rng([1, number]), seeds=1)[3] for number in range(2 * studies)]
        return equal_arms({"sensitivity": ndtr(1.4 - np.array(cuts)).mean()})

    def study(self, rng: np.random.Generator) -> Study:
        labels, scores, folds, cuts = self._drawn(rng, self.seeds)
        runs = {
            name: {
                str(seed): calls_only(scores[name] > cuts[seed, place, fold], fold) for seed, fold in enumerate(folds)
            }
            for place, name in enumerate(ARMS)
        }
        return Study.of(one_case_each(labels, runs))

    def _drawn(self, rng: np.random.Generator, seeds: int) -> tuple:
        """Labels, each arm's scores, each seed's folds, and thresholds of [seed, arm, fold]."""
        labels = (rng.random(self.cases) < 0.3) * 1
        scores = {name: 1.4 * labels + noise for name, noise in correlated(rng, 0.7, self.cases).items()}
        folds, cuts = [stratified_folds(rng, labels, 5) for _ in range(seeds)], []
        for fold in folds:
            held = [(fold != k) & (rng.random(self.cases) < 0.15) for k in range(5)]
            cuts.append([[tuned_threshold(scores[name][own], labels[own]) for own in held] for name in ARMS])
        return labels, scores, folds, np.array(cuts)


@dataclass(frozen=True)
class Sites(Generator):
    """Each arm's scores shift by site. The truth is that of new sites if they are resampled, and else of these."""

    resampled: bool
    sites: int = 8
    shift: float = 0.2  # its standard deviation
    cases: int = 1000

    def truth(self, studies: int) -> Truth:
        spread = (1 + self.shift**2) ** 0.5
        return equal_arms({"AUC": ndtr(1.3 / spread / 2**0.5), "sensitivity": ndtr(0.65 / spread)})

    def study(self, rng: np.random.Generator) -> Study:
        labels, site = (rng.random(self.cases) < 0.3) * 1, rng.integers(self.sites, size=self.cases)
        runs, truth = {}, {}
        for name, noise in correlated(rng, 0.95**2, self.cases).items():
            shifts = rng.normal(0, self.shift, self.sites)
            runs[name] = {"0": scored(expit(1.3 * (labels - 0.5) + shifts[site] + noise))}
            auc = ndtr((1.3 + shifts[:, None] - shifts) / 2**0.5).mean()
            truth[name] = {"AUC": auc, "sensitivity": ndtr(0.65 + shifts).mean()}
        split = one_case_each(labels, runs, has_sites=True, clusters=site if self.resampled else None)
        return Study.of(split, None if self.resampled else truth)


@dataclass(frozen=True)
class CancellingGaps(Generator):
    """Each run of the arm has a gap of 0.2, in turn either way. The control's is always 0.1."""

    seeds: int = 4
    cases: int = 6000
    redrawn: float = 0.0  # the share of cases whose difficulty is a run's own; with none, every other seed is the same

    def truth(self, studies: int) -> Truth:
        return {
            "arm": {"contrast": 0, "size of contrast": 0.2, "tpr_gap": 0.2},
            "control": {"contrast": 0.1, "tpr_gap": 0.1},
        }

    def study(self, rng: np.random.Generator) -> Study:
        labels, group = np.arange(self.cases) % 2, np.arange(self.cases) // 2 % 2
        usual, runs = rng.random(self.cases), {name: {} for name in ARMS}
        for seed in range(self.seeds):
            for name, gap in zip(ARMS, (0.2 * (-1) ** seed, 0.1), strict=True):
                difficulty = np.where(rng.random(self.cases) < self.redrawn, rng.random(self.cases), usual)
                right = difficulty < np.where(labels, 0.75 + gap * (group - 0.5), 0.8)
                runs[name][str(seed)] = calls_only(right == labels)
        return Study.of(one_case_each(labels, runs, group=group))


@dataclass(frozen=True)
class Confounded(Generator):
    """Findings are harder in later strata, where the second group mostly is. Within strata it leads by `leads`."""

    leads: tuple[float, float] = (0.0, 0.0)  # in separation, for the arm and the control
    cases: int = 1500
    mix = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])  # of the strata, in each of two equally large groups
    prevalences, separations = np.array([0.5, 0.4, 0.3]), np.array([2.0, 1.3, 0.6])  # by stratum

    def truth(self, studies: int) -> Truth:
        positives, found = self.mix.sum(axis=0) * self.prevalences, {}
        for name, lead in zip(ARMS, self.leads, strict=True):
            contrasts = ndtr(self.separations + lead - 0.65) - ndtr(self.separations - 0.65)
            found[name] = {"adjusted contrast": np.average(contrasts, weights=positives)}
        return found

    def study(self, rng: np.random.Generator) -> Study:
        group, stratum = np.divmod(rng.choice(6, self.cases, p=self.mix.ravel() / 2), 3)
        labels, noise = (rng.random(self.cases) < self.prevalences[stratum]) * 1, correlated(rng, 0.8, self.cases)
        runs = {
            name: {"0": calls_only((self.separations[stratum] + lead * group) * labels + noise[name] > 0.65)}
            for name, lead in zip(ARMS, self.leads, strict=True)
        }
        return Study.of(one_case_each(labels, runs, group=group, strata={"stratum": numbered(stratum, 3)}))
