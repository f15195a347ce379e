"""Resamples of the subjects, or of their clusters, and every count that the metrics need under each of them.

A resample is a column of weights, one per unit that is resampled. Each count is linear in the weights, or is taken to
first order, so its resamples are one product with a matrix. Shapes use G groups, K classes and D = 1 + resamples draws,
of which draw 0 is the data as observed. A cross-validated run has one more draw for each fold: the data without it.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.predictions import ModelOutput, Split
from fairtrial.evaluation.statistics import influences
from fairtrial.evaluation.statistics.pair_counts import ordered_pairs
from fairtrial.evaluation.statistics.weights import dense_sums, draw_weights, weighted_sums

MAX_WEIGHTS = 2_000_000_000  # units x resamples, one byte each
MAX_CELLS = 20_000_000  # groups x (classes + calibration bins) x resamples
ECE_BINS = 10
_FEW_CALLS = 10  # no weighting makes fewer predictions count as more


def calibration_bins(confidence: np.ndarray) -> np.ndarray:
    """The bin of each probability, closed on the right as in scikit-learn's `calibration_curve`."""
    return np.searchsorted(np.linspace(0, 1, ECE_BINS + 1)[1:-1], confidence)


def confidence_and_outcome(run: ModelOutput, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive class's score, or the top score; and whether that class is the true one."""
    if len(run.scores) == 1:
        return run.scores[0], labels == 1
    return run.scores.max(axis=0), run.scores.argmax(axis=0) == labels


class Resampler:
    """The resamples of one split, shared by all its runs. Group 0 is everyone; each attribute's groups follow."""

    def __init__(
        self, split: Split, resamples: int, prevalence: float | None = None, risk: float | None = None
    ) -> None:
        self.resamples, self.prevalence, self.risk = resamples, prevalence, risk
        self.labels, self.classes = split.labels, len(split.classes)
        self.subjects = int(split.subjects.max()) + 1
        self.unit_of_case = split.subjects if split.clusters is None else split.clusters
        self.units = split.population or int(self.unit_of_case.max()) + 1
        self.groups = [("", "")]
        members = [np.zeros(len(split.labels), np.int64)]
        for name, attribute in split.attributes.items():
            members.append(attribute.codes + len(self.groups))
            self.groups += [(name, group) for group in attribute.groups]
        self._check_size(resamples, split.folds)
        # A case is a member of one group per attribute, and of group 0. These five run over all memberships.
        self.group = np.concatenate(members)
        self.case = np.tile(np.arange(len(split.labels)), len(members))
        self.subject = split.subjects[self.case].astype(np.int32)
        self.unit = self.subject if split.clusters is None else split.clusters[self.case].astype(np.int32)
        self.label = split.labels[self.case]
        self.weights = draw_weights(self.units, resamples)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each group's memberships."""
        sizes = np.bincount(self.group, minlength=len(self.groups))
        return np.split(np.argsort(self.group, kind="stable"), sizes.cumsum()[:-1])

    @cached_property
    def actual(self) -> np.ndarray:  # [G, K, 1 + resamples]
        return self.count(self.group, len(self.groups))

    def count(self, group: np.ndarray, groups: int) -> np.ndarray:
        """[group, K, 1 + resamples]: the cases of each class, given each membership's group."""
        cells = (group * self.classes + self.label, self.unit, np.ones(len(self.case)))
        return weighted_sums([cells], groups * self.classes, self.weights).reshape(groups, self.classes, -1)

    def tally(self, run: ModelOutput) -> "Tallies":
        return Tallies(self, run)

    def _check_size(self, resamples: int, folds: int) -> None:
        if self.units * resamples > MAX_WEIGHTS:
            raise UserError(f"{self.units:,} subjects x {resamples:,} resamples exceed the limit of {MAX_WEIGHTS:,}")
        if len(self.groups) * folds * (self.classes + ECE_BINS) * resamples > MAX_CELLS:
            cells = f"{len(self.groups):,} groups" + (f" x {folds} folds" if folds > 1 else "")
            raise UserError(
                f"{cells} x ({self.classes} classes + {ECE_BINS}) x {resamples:,} resamples exceed "
                f"the limit of {MAX_CELLS:,}; name fewer attributes, or ask for fewer resamples"
            )


class _Terms(NamedTuple):
    """What is summed within each group, into `width` sums."""

    values: np.ndarray  # one for each of the `members`
    column: np.ndarray | int = 0  # which of the sums it goes to
    width: int = 1
    members: np.ndarray | slice = slice(None)


class Predictive(NamedTuple):
    """A predictive value, as [G, K, D]."""

    share: np.ndarray  # of some predictions, those that are right
    calls: np.ndarray  # how many unweighted predictions would tell that share as precisely


class Tallies:
    """Weighted sums over the cases of one run, each computed when it is first read.

    Those of scores are NaN if the run has none. Scores of different folds come from different models, so they are only
    ever ranked within a fold.
    """

    def __init__(self, resampler: Resampler, run: ModelOutput) -> None:
        self._of, self._run, self._groups = resampler, run, len(resampler.groups)
        self._targets = range(1 if resampler.classes == 2 else 0, resampler.classes)  # the classes that have a score
        self._fold = np.zeros(len(resampler.labels), np.int64)
        if run.folds is not None:
            self._fold = np.unique(run.folds, return_inverse=True)[1]
        self._folds = int(self._fold.max()) + 1

    # Counts of labels and predictions.

    @cached_property
    def actual(self) -> np.ndarray:  # [G, K, D] cases of the class
        return self._of.actual if self._folds == 1 else self._over_folds(self._actual_by_fold)

    @cached_property
    def cases(self) -> np.ndarray:  # [G, 1, D]
        return self.actual.sum(axis=1, keepdims=True)

    @cached_property
    def others(self) -> np.ndarray:  # [G, K, D] cases of any other class
        return self.cases - self.actual

    @cached_property
    def hits(self) -> np.ndarray:  # [G, K, D] cases of the class that are predicted as it
        return self.actual - self._errors[0]

    @property
    def false_alarms(self) -> np.ndarray:  # [G, K, D] other cases predicted as the class
        return self._errors[1]

    @cached_property
    def predicted(self) -> np.ndarray:  # [G, K, D]
        return self.hits + self.false_alarms

    def scored(self, by_class: np.ndarray) -> np.ndarray:
        """[G, K, D] to [G, scores, D]: of two classes, only the positive one is scored."""
        return by_class[:, 1:] if self._of.classes == 2 else by_class

    @cached_property
    def flagged(self) -> Predictive:
        return self._predictive(self.hits, self.false_alarms, *self._reweighting)

    @cached_property
    def cleared(self) -> Predictive:
        return self._predictive(self.others - self.false_alarms, self._errors[0], *self._reweighting[::-1])

    @cached_property
    def squared_steps(self) -> np.ndarray:  # [G, 1, D] the squared distance from each label to its prediction
        return self._sums(_Terms(np.square(self._run.predictions[self._of.case] - self._of.label.astype(float))))[0]

    @cached_property
    def squared_steps_by_chance(self) -> np.ndarray:  # [G, 1, D] the same, if the predictions were shuffled
        steps = np.square(np.subtract.outer(*[np.arange(self._of.classes, dtype=float)] * 2))
        return (self.actual * (steps @ self.predicted)).sum(axis=1, keepdims=True) / self.cases

    # Of the scores' order.

    @cached_property
    def pairs(self) -> np.ndarray:  # [G, scores, D] all pairs of a positive and a negative of one fold
        actual = self._actual_by_fold
        return self._over_folds(self.scored(actual * (actual.sum(axis=1, keepdims=True) - actual)))

    @cached_property
    def ordered_pairs(self) -> np.ndarray:  # [G, scores, D] of those, the ones in the right order; a tie counts half
        if not len(self._run.scores):
            return self._unscored(len(self._targets))
        of, groups, counts = self._of, self._groups * self._folds, []
        for scores, target in zip(self._run.scores, self._targets, strict=True):
            ranks = np.unique(scores, return_inverse=True)[1][of.case]
            counts.append(ordered_pairs(ranks, of.label == target, self._group_in_fold, of.unit, groups, of.weights))
        return self._over_folds(np.stack(counts, axis=1))

    @cached_property
    def positives_against_all(self) -> np.ndarray:  # [G, scores, D] the AUC of a group's positives and all negatives
        return self._moved("positives", self.scored(self.actual))

    @cached_property
    def negatives_against_all(self) -> np.ndarray:  # [G, scores, D] the AUC of all positives and a group's negatives
        return 1 - self._moved("negatives", self.scored(self.others))

    @property
    def precisions(self) -> np.ndarray:  # [G, scores, D] the sum over positives of the precision at their scores
        return self._of_scores[2]

    # Of the scores as risks.

    @property
    def squared_error(self) -> np.ndarray:  # [G, 1, D]
        return self._of_scores[0]

    @property
    def residuals(self) -> np.ndarray:  # [G, bins, D] outcome minus confidence
        return self._of_scores[1]

    @cached_property
    def calibration_intercept(self) -> np.ndarray:  # [G, 1, D]; only two classes have one
        return self._moved("intercept", self.cases)

    @cached_property
    def calibration_slope(self) -> np.ndarray:  # [G, 1, D]
        return self._moved("slope", self.cases)

    @cached_property
    def benefit(self) -> np.ndarray:  # [G, 1, D] cases rightly called at the risk, less its odds for each false alarm
        if len(self._run.scores) != 1 or (risk := self._of.risk) is None:
            return self._unscored(1)
        called = np.flatnonzero((self._run.scores[0] >= risk)[self._of.case])
        counts = self._sums(_Terms(np.ones(len(called)), self._of.label[called], 2, called))[0]
        return counts[:, 1:] - counts[:, :1] * risk / (1 - risk)

    # Of a number for each case.

    @cached_property
    def mean(self) -> np.ndarray:  # [G, 1, D]
        group, values = self._of.group, self._run.scores[0].astype(float)[self._of.case]
        sizes = self.cases[:, 0, 0].clip(min=1)
        means = np.bincount(group, values, self._groups) / sizes
        # Resamples are summed in single precision, which a large mean or an extreme unit would exhaust.
        deviations = values - means[group]
        scale = np.abs(deviations).max() or 1
        moves = self._sums(_Terms(deviations / scale))[0] * (scale / sizes[:, None, None])
        return _shifted(means, moves, self.cases)

    @cached_property
    def _errors(self) -> list[np.ndarray]:
        """Misses and false alarms, each [G, K, D]. They are fewer than hits, so quicker to count."""
        predicted, classes = self._run.predictions[self._of.case], self._of.classes
        wrong = np.flatnonzero(predicted != self._of.label)
        missed = _Terms(np.ones(len(wrong)), self._of.label[wrong], classes, wrong)
        if classes == 2:
            misses = self._sums(missed)[0]
            return [misses, misses[:, ::-1]]
        return self._sums(missed, missed._replace(column=predicted[wrong]))

    @cached_property
    def _of_scores(self) -> list[np.ndarray]:
        """Squared errors, residuals and precisions, in one pass over the weights."""
        of, run, targets = self._of, self._run, self._targets
        if not len(run.scores):
            return [self._unscored(width) for width in (1, ECE_BINS, len(targets))]
        confidence, outcome = confidence_and_outcome(run, of.labels)
        squares = np.square(run.scores - (of.labels == np.c_[targets])).sum(axis=0) / min(len(targets), 2)
        terms = [
            _Terms(squares[of.case]),
            _Terms((outcome - confidence)[of.case], calibration_bins(confidence)[of.case], ECE_BINS),
        ]
        for place, target in enumerate(targets):
            # A mean over folds would be too high, as the average precision of a few positives is.
            scores = run.scores[place] if self._folds == 1 else self._rankings[place].quantiles()
            shares = np.zeros(len(of.case))
            for own in filter(len, of.members):
                shares[own] = influences.precision_shares(scores[of.case[own]], of.label[own] == target)
            terms.append(_Terms(shares))
        squared_error, residuals, *precisions = self._sums(*terms)
        return [squared_error, residuals, np.concatenate(precisions, axis=1)]

    @cached_property
    def _reweighting(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The weights of a positive and of a negative that give each group the stated prevalence."""
        if (prevalence := self._of.prevalence) is None or self._of.classes != 2:
            return 1.0, 1.0
        shares = np.c_[[1 - prevalence, prevalence]]
        return shares / self.actual, (1 - shares) / self.others

    @staticmethod
    def _predictive(
        right: np.ndarray, wrong: np.ndarray, of_right: np.ndarray | float, of_wrong: np.ndarray | float
    ) -> Predictive:
        made, weighted = right + wrong, of_right * right + of_wrong * wrong
        # Whatever the weights, the share's logit has a variance of up to 1 / right + 1 / wrong, as with so many calls.
        calls = np.nan_to_num(weighted**2 / (of_right * of_wrong * made))
        return Predictive(of_right * right / weighted, np.where(made < _FEW_CALLS, np.minimum(calls, made), calls))

    @cached_property
    def _rankings(self) -> list[influences.Ranking]:
        return [influences.Ranking(scores, self._fold) for scores in self._run.scores]

    def _influences(self) -> Iterator[tuple[str, float, np.ndarray]]:
        """Each statistic that is no sum, for each score and then each group: its value, and every case's influence."""
        of = self._of
        members = [of.case[own] for own in of.members]
        for ranking, target in zip(self._rankings, self._targets, strict=False):
            for name, side in (("positives", of.labels == target), ("negatives", of.labels != target)):
                placements = influences.Placements(ranking, self._fold, np.flatnonzero(~side))
                for cases in members:
                    yield name, *placements.of(cases[side[cases]])
        if len(self._run.scores) == 1:
            logits = influences.logits(self._run.scores[0])
            for name, fit in (("intercept", influences.logistic_intercept), ("slope", influences.logistic_slope)):
                for cases in members:
                    moves = np.zeros(len(logits))
                    value, moves[cases] = fit(logits[cases], of.labels[cases] == 1)
                    yield name, value, moves

    @cached_property
    def _first_order(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The names and values of `_influences`, and their sums in each draw. One pass over the weights gives all."""
        names, values = [], []
        by_fold: list[np.ndarray] = []

        def by_unit() -> Iterator[np.ndarray]:  # these are large, so they are not all held at once
            for name, value, moves in self._influences():
                names.append(name)
                values.append(value)
                by_fold.append(np.bincount(self._fold, moves) if self._folds > 1 else np.empty(0))
                yield np.bincount(self._of.unit_of_case, moves, self._of.units)

        sums = dense_sums(by_unit(), self._of.weights)
        return np.array(names), np.array(values), np.hstack([sums, sums[:, :1] - np.array(by_fold)])

    def _moved(self, name: str, sizes: np.ndarray) -> np.ndarray:
        """One of `_influences` in every draw, given the numbers of cases that it is of."""
        if not len(self._run.scores) or name not in self._first_order[0]:
            return self._unscored(sizes.shape[1])
        names, values, sums = self._first_order
        rows = np.flatnonzero(names == name).reshape(-1, self._groups).T
        return _shifted(values[rows], sums[rows], sizes)

    def _sums(self, *terms: _Terms) -> list[np.ndarray]:
        """[G, width, D] for each, from one product."""
        of, ends = self._of, np.cumsum([one.width for one in terms])
        entries = [
            (of.group[one.members] * ends[-1] + (end - one.width) + one.column, of.unit[one.members], one.values)
            for one, end in zip(terms, ends, strict=True)
        ]
        sums = weighted_sums(entries, self._groups * ends[-1], of.weights)
        if self._folds > 1:
            by_fold = np.zeros(len(sums) * self._folds)
            for one, (row, _, values) in zip(terms, entries, strict=True):
                by_fold += np.bincount(row * self._folds + self._fold[of.case[one.members]], values, len(by_fold))
            apart = by_fold.reshape(len(sums), -1)
            sums = np.hstack([sums, apart.sum(axis=1, keepdims=True) - apart])
        return np.split(sums.reshape(self._groups, ends[-1], -1), ends[:-1], axis=1)

    @cached_property
    def _group_in_fold(self) -> np.ndarray:
        return self._of.group if self._folds == 1 else self._of.group * self._folds + self._fold[self._of.case]

    @cached_property
    def _actual_by_fold(self) -> np.ndarray:  # [G x folds, K, 1 + resamples]
        return self._of.actual if self._folds == 1 else self._of.count(self._group_in_fold, self._groups * self._folds)

    def _over_folds(self, apart: np.ndarray) -> np.ndarray:
        """[G x folds, width, 1 + resamples] to [G, width, D]."""
        if self._folds == 1:
            return apart
        by_fold = apart.reshape(self._groups, self._folds, *apart.shape[1:])
        total = by_fold.sum(axis=1)
        return np.concatenate([total, total[..., :1] - np.moveaxis(by_fold[..., 0], 1, -1)], axis=-1)

    def _unscored(self, width: int) -> np.ndarray:
        return np.full((self._groups, width, self.cases.shape[-1]), np.nan)


def _shifted(values: np.ndarray, moves: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The groups' observed values in every draw, given the draws' sums of influences and their numbers of cases.

    A case moves a smaller sample further. That makes this exact for a mean, and undefined where no case is left.
    """
    growth = np.where(sizes > 0, sizes, np.nan) / sizes[..., :1]
    return values.reshape(len(values), -1, 1) + (moves - moves[..., :1]) / growth
