"""Patients with several images, in groups: fixed test sets with made-up scores, and folds with real fits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from fairtrial.evaluation.inputs.predictions import ModelOutput, Split
from fairtrial.trials.folds import deal
from simulated_studies.common import ARMS, Generator, Runs, Study, Truth, normal_grid, numbered

PATIENT_SHARE = 0.7  # of every noise term, the part that a patient's images have in common


@dataclass(frozen=True)
class Population:
    """Each patient has one to three images. The first and the last group are contrasted."""

    patients: int = 500
    groups: tuple[float, ...] = (0.72, 0.20, 0.08)
    classes: tuple[float, ...] = (0.6, 0.4)
    giant: bool = False  # one patient holds half the images, of either class

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        sizes = rng.integers(1, 4, self.patients)
        sizes[0] = sizes.sum() if self.giant else sizes[0]
        subject = np.repeat(np.arange(self.patients), sizes)
        group, label = (rng.choice(len(p), self.patients, p=p)[subject] for p in (self.groups, self.classes))
        if self.giant:
            label[: sizes[0]] = rng.choice(2, sizes[0], p=self.classes)
        return pd.DataFrame({"subject": subject, "group": group, "label": label})

    def study(self, cases: pd.DataFrame, runs: Runs) -> Study:
        groups = numbered(cases.group.to_numpy(), len(self.groups))
        classes = list(map(str, range(len(self.classes))))
        return Study.of(Split(classes, cases.label.to_numpy(), cases.subject.to_numpy(), {"group": groups}, runs))

    def measures(self, tpr: np.ndarray, fpr: np.ndarray, pairs: np.ndarray) -> dict[str, np.ndarray]:
        """From rates of [model, group], and AUCs of [model, the positive's group, the negative's group]."""
        shares = np.array(self.groups)
        overall, own = pairs @ shares @ shares, np.diagonal(pairs, axis1=1, axis2=2)
        positives, negatives = pairs @ shares, shares @ pairs
        return {
            "AUC": overall,
            "sensitivity": tpr @ shares,
            "contrast": tpr[:, -1] - tpr[:, 0],
            "eod": np.maximum(np.ptp(tpr, axis=1), np.ptp(fpr, axis=1)),
            "es_auc": overall / (1 + np.abs(own - overall[:, None]).sum(axis=1)),
            "worst_cell": np.minimum(tpr, 1 - fpr).min(axis=1),
            "tpr_gap": np.ptp(tpr, axis=1),
            "worst_auc": own.min(axis=1),
            "positive_auc contrast": positives[:, -1] - positives[:, 0],
            "positive_auc_gap": np.ptp(positives, axis=1),
            "negative_auc contrast": negatives[:, -1] - negatives[:, 0],
            "negative_auc_gap": np.ptp(negatives, axis=1),
        }


def clustered(cases: pd.DataFrame, width: int, rng: np.random.Generator) -> np.ndarray:
    """Unit normal noise. Most of it is shared by a patient's images of one class."""
    cluster = 2 * cases.subject.to_numpy() + (cases.label.to_numpy() > 0)
    common = rng.normal(0, PATIENT_SHARE**0.5, (cluster.max() + 1, width))[cluster]
    return common + rng.normal(0, (1 - PATIENT_SHARE) ** 0.5, common.shape)


@dataclass(frozen=True)
class Model:
    """A case's logit is unit normal noise, plus its group's separation if it is positive, minus the threshold."""

    separations: tuple[float, ...] = (1.3, 1.1, 0.8)
    threshold: float = 0.6
    blind: float = 0.0  # the share of positive patients whom it takes for negative ones
    shortcut: float = 0.0  # added to all logits of the last group


@dataclass(frozen=True)
class FixedTest(Generator):
    arm: Model = Model()
    control: Model = Model()
    population: Population = Population()
    arm_noise: float = 0.09  # share of the noise that is an arm's own on every seed
    run_noise: float = 0.12  # share that is new in each run; the rest is common to all
    seed_spread: float = 0.055  # standard deviation of a run's separation, and of its threshold
    seeds: int = 5

    def truth(self, studies: int) -> Truth:
        """Each measure's mean over new runs and new patients. With more classes, only that the arms are equal."""
        found = {}
        grid = normal_grid(200) * self.seed_spread
        better, stricter = (one.reshape(-1, 1) for one in np.meshgrid(grid, grid))
        for name, model in zip(ARMS, (self.arm, self.control), strict=True):
            separation, threshold = np.array(model.separations) + better, model.threshold + stricter
            shift = model.shortcut * np.eye(len(model.separations))[-1]
            fpr = ndtr(shift - threshold)
            tpr = (1 - model.blind) * ndtr(separation + shift - threshold) + model.blind * fpr
            lead = shift[:, None] - shift  # of a positive's group over a negative's
            pairs = (1 - model.blind) * ndtr((separation[..., None] + lead) / 2**0.5)
            values = self.population.measures(tpr, fpr, pairs + model.blind * ndtr(lead / 2**0.5))
            found[name] = {measure: float(own.mean()) for measure, own in values.items()}
        return found

    def study(self, rng: np.random.Generator) -> Study:
        cases, classes = self.population.draw(rng), len(self.population.classes)
        scored = np.arange(1 if classes == 2 else 0, classes)

        def noise(share: float) -> np.ndarray:
            return share**0.5 * clustered(cases, len(scored), rng)

        shared, runs = noise(1 - self.arm_noise - self.run_noise), {name: {} for name in ARMS}
        for name, model in zip(ARMS, (self.arm, self.control), strict=True):
            seen = (rng.random(self.population.patients) >= model.blind)[cases.subject]
            positive = (cases.label.to_numpy()[:, None] == scored) & seen[:, None]
            separations = np.array(model.separations)[cases.group, None]
            persistent = shared + noise(self.arm_noise)
            persistent[cases.group == len(model.separations) - 1] += model.shortcut
            for seed in range(self.seeds):
                separation = separations + rng.normal(0, self.seed_spread)
                threshold = rng.normal(model.threshold, self.seed_spread, len(scored))
                logits = persistent + noise(self.run_noise) + separation * positive - threshold
                if classes == 2:
                    runs[name][str(seed)] = ModelOutput((logits[:, 0] >= 0).astype(int), ndtr(logits.T))
                else:
                    runs[name][str(seed)] = ModelOutput(logits.argmax(axis=1), softmax(logits, axis=1).T)
        return self.population.study(cases, runs)


@dataclass(frozen=True)
class Ridge:
    """A class-balanced ridge classifier on the first `width` features."""

    width: int = 20
    penalty: float = 0.1
    kept: float = 1.0  # the share of the features that a run draws

    def fit(self, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Weights for all features, the last of which is constant."""
        used = np.append(rng.permutation(self.width)[: round(self.kept * self.width)], features.shape[1] - 1)
        inputs, shares = features[:, used], 1 / (2 * np.bincount(labels, minlength=2).clip(1)[labels])
        penalty = np.diag(np.append(np.full(len(used) - 1, self.penalty), 1e-9))
        weights = np.zeros(features.shape[1])
        weights[used] = np.linalg.solve((inputs.T * shares) @ inputs + penalty, inputs.T @ (shares * (2 * labels - 1)))
        return weights


@dataclass(frozen=True)
class CrossValidated(Generator):
    """Each study draws patients with 20 Gaussian features, and trains each arm in each fold of each seed."""

    arm: Ridge = Ridge()
    control: Ridge = Ridge()
    population: Population = Population(patients=400, groups=(0.55, 0.3, 0.15))
    separations: tuple[float, ...] = (1.6, 1.4, 1.0)
    folds: int = 5
    seeds: int = 2

    def means(self) -> np.ndarray:
        """[class, group, feature]. Groups differ in their signal, and in the first feature."""
        means = np.zeros((2, len(self.separations), 21))
        means[1, :, :20] = np.array(self.separations)[:, None] / 20**0.5
        means[..., 0] += 0.3 * np.arange(len(self.separations))
        means[..., 20] = 1
        return means

    def truth(self, studies: int) -> Truth:
        """The method's mean over other studies. A linear model's rates on new patients have a closed form."""
        fits = [self._fits(np.random.default_rng([1, number]))[3] for number in range(studies)]
        found = {}
        for name in ARMS:
            weights = np.concatenate([one[name] for one in fits])  # [seed of a study, fold, feature]
            centres = np.einsum(
                "sfd,cgd->csfg", weights / np.linalg.norm(weights[..., :20], axis=2)[..., None], self.means()
            )
            pairs = ndtr((centres[1][..., None] - centres[0][..., None, :]) / 2**0.5)
            values = self.population.measures(
                *(one.mean(axis=1) for one in (ndtr(centres[1]), ndtr(centres[0]), pairs))
            )
            found[name] = {measure: float(own.mean()) for measure, own in values.items()}
        return dict.fromkeys(ARMS, found["arm"]) if self.arm == self.control else found

    def _fits(
        self, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
        cases = self.population.draw(rng)
        labels = cases.label.to_numpy()
        features = self.means()[labels, cases.group] + np.pad(clustered(cases, 20, rng), ((0, 0), (0, 1)))
        strata = [labels, cases.group.to_numpy()]
        folds = [deal(cases.subject.to_numpy(), strata, self.folds, rng) for _ in range(self.seeds)]
        weights = {
            name: np.array(
                [[ridge.fit(features[own != k], labels[own != k], rng) for k in range(self.folds)] for own in folds]
            )
            for name, ridge in zip(ARMS, (self.arm, self.control), strict=True)
        }
        return cases, features, folds, weights

    def study(self, rng: np.random.Generator) -> Study:
        cases, features, folds, weights = self._fits(rng)
        runs = {name: {} for name in ARMS}
        for name in ARMS:
            for seed, fold in enumerate(folds):
                logits = (features * weights[name][seed][fold]).sum(axis=1)
                runs[name][str(seed)] = ModelOutput((logits >= 0).astype(int), ndtr(logits)[None], fold)
        return self.population.study(cases, runs)
