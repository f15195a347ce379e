"""How much of a value's uncertainty comes from the test subjects, and how much from training."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri, stdtrit

from fairtrial.evaluation.statistics.resampled import Resampled

NO_VARIANCE = 1e-6  # as a standard error: resamples are summed in single precision
ENOUGH_RUNS = 5  # with fewer, a verdict is provisional
# Degrees of freedom by the t that they give at 97.5%, which rises along this grid.
_INVERSE_DF = np.linspace(1e-6, 1, 400)
_T = stdtrit(1 / _INVERSE_DF, 0.975)


@dataclass(frozen=True)
class Runs:
    """What is known of the training behind an arm, or behind two paired arms."""

    distinct: tuple[int, ...] | None = None  # the seeds that are no repeats of earlier ones; by default all
    # With folds, each case is tested once and trains the other folds. No resample shows the second, which adds this
    # share of the variance over subjects: at most all of it again.
    shared_training: float = 1.0


@dataclass(frozen=True)
class VarianceParts:
    """The parts of an estimate's variance, by what would shrink them."""

    of_subjects: float  # more subjects
    of_either: float  # more subjects or more runs: noise that is new in each run on each case
    of_runs: float  # more runs
    spread: float  # how much of their sum is estimated from the runs' spread, and so is uncertain itself
    runs: int
    subjects: float  # in the smallest cell

    @property
    def total(self) -> float:
        return self.of_subjects + self.of_either + self.of_runs

    @property
    def run_share(self) -> float:
        return min(self.spread / self.total, 1) if self.total > 0 else 0.0

    @cached_property
    def df(self) -> float:
        """Satterthwaite's. A few runs often agree by chance, which it would take for certainty. They get the degrees of
        freedom that give Banerjee's t: t² is each source's own, weighted by its share of the variance.
        """
        shares = np.array([self.run_share, 1 - self.run_share])
        inverse = 1 / np.array([max(self.runs - 1, 1), self.subjects - 1])
        if self.runs >= ENOUGH_RUNS:
            return float(1 / (shares**2 @ inverse))
        t = (shares @ np.interp(inverse, _INVERSE_DF, _T) ** 2) ** 0.5
        return float(1 / np.interp(t, _T, _INVERSE_DF))

    def grown(self, subjects: int, runs: int) -> "VarianceParts":
        """With so many times the subjects and the runs."""
        larger = VarianceParts(
            self.of_subjects / subjects,
            self.of_either / subjects / runs,
            self.of_runs / runs,
            0,
            self.runs * runs,
            self.subjects * subjects,
        )
        others = max(self.spread - self.of_runs, 0)
        return replace(larger, spread=larger.of_runs + others / subjects / runs)


class Noise:
    """What the resamples and the runs of some values show. Their smallest cell has `subjects`, at least two."""

    def __init__(self, values: Resampled, subjects: float, distinct: tuple[int, ...] | None = None) -> None:
        kept = list(distinct or range(len(values.by_seed)))
        self.value, self.subjects, self.seeds = values.value, subjects, len(kept)
        draws, inflation = values.draws[~np.isnan(values.draws)], subjects / (subjects - 1)
        of_mean = float(draws.var(ddof=1)) * inflation if len(draws) > 1 else np.inf
        # A gap's resamples are skewed by their folding at 0, for which its slack allows.
        self.third_moment = 0.0 if values.slack or len(draws) < 2 else _third_moment(draws)
        # One seed's variance over subjects is `shared` with the other seeds, or `unshared`.
        self.unshared = 0.0
        if values.seed_draws is not None and self.seeds > 1:
            first = values.seed_draws[[seed for seed in kept if seed < len(values.seed_draws)]]
            self.unshared = min(_unshared_variance(first) * inflation, of_mean * self.seeds)
        self.shared = of_mean - self.unshared / self.seeds
        self.folds = 1 if values.by_fold is None else values.by_fold.shape[1]
        by_run = values.by_seed[kept] if values.by_fold is None else values.by_fold[kept]
        self.by_run = by_run[~np.isnan(by_run)]
        self.runs = max(len(self.by_run), 1)
        self.spread = float(self.by_run.var(ddof=1)) if self.runs > 1 else 0.0
        # The spread that the test cases alone would give the runs. Each fold has cases of its own.
        self.by_chance = self.unshared if self.folds == 1 else self.folds * (self.shared + self.unshared)

    def _scaled(self, spread: float, level: float) -> float:
        """What the true variance behind the runs' `spread` is over, with a chance of 1 - `level`."""
        return spread * (self.runs - 1) / chdtri(self.runs - 1, level) if self.runs > 1 else 0.0

    @property
    def cautious_spread(self) -> float:
        """For a forecast. A few seeds may have agreed by chance, even more closely than their test cases allow."""
        return self._scaled(max(self.spread, self.by_chance) if self.folds == 1 else self.spread, 0.8)

    def variance(self, spread: float, shared_training: float, *, follows_training: bool) -> VarianceParts:
        """If the runs had this `spread`.

        A value `follows_training` if another sample of training cases would move it in all runs alike.
        """
        beyond_chance = max(spread - self.by_chance, 0)
        of_runs = beyond_chance / self.runs
        if self.folds == 1:  # Obuchowski-Rockette-Hillis, with seeds for readers
            spread /= self.runs
            return VarianceParts(max(self.shared, 0), spread - of_runs, of_runs, spread, self.runs, self.subjects)
        # Nadeau and Bengio's term: runs on overlapping training sets are alike, however many there are.
        overlap = beyond_chance / (self.folds - 1) if follows_training else 0.0
        of_subjects = self.shared * (1 + shared_training) + overlap
        return VarianceParts(
            of_subjects, self.unshared / self.seeds, of_runs, of_runs + overlap, self.runs, self.subjects
        )

    @property
    def learnt_share(self) -> float:
        """With folds: how much of the shared variance may be the noise that the models learnt from their cases.

        Two seeds' models of a case have all but 1 / folds of their training cases in common. So they share
        folds - 1 times as much of that noise as they differ by. One seed cannot tell.
        """
        if self.seeds == 1 or not self.shared > 0:
            return 1.0
        return min((self.folds - 1) * self.unshared / self.shared, 1)

    @property
    def cancelled(self) -> float:
        """Of a signed contrast: by how much the runs' mean size is over the size of their mean, net of chance."""
        # A fold's own contrast is mostly chance, so only a spread that is beyond doubt counts.
        sure = self.spread if self.folds == 1 else self._scaled(self.spread, 0.05)
        if not sure > self.by_chance:
            return 0.0
        true = self.value + (self.by_run - self.by_run.mean()) * ((sure - self.by_chance) / self.spread) ** 0.5
        excess = float(np.abs(true).mean()) - abs(self.value)
        return excess if excess > NO_VARIANCE else 0.0


def _unshared_variance(seed_draws: np.ndarray) -> float:
    complete = seed_draws[:, ~np.isnan(seed_draws).any(axis=0)].astype(float)
    if min(complete.shape) < 2:
        return 0.0
    return float((complete - complete.mean(axis=0)).var(axis=1, ddof=1).sum()) / (len(complete) - 1)


def _third_moment(draws: np.ndarray) -> float:
    """Less the standard error that it has from the number of resamples."""
    offsets = draws - draws.mean()
    squares = offsets * offsets
    moment, error = float(squares @ offsets) / len(draws), (6 / len(draws)) ** 0.5 * float(squares.mean()) ** 1.5
    return max(moment - error, 0) + min(moment + error, 0)
