"""The arms of one condition, measured on shared resamples; their estimates, and the guards on a single arm."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, distinct
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.attributes import UNKNOWN, attribute_name
from fairtrial.evaluation.inputs.predictions import Condition
from fairtrial.evaluation.settings import GAPS, METRICS, JudgeSettings, parts
from fairtrial.evaluation.statistics.gains import Ends
from fairtrial.evaluation.statistics.inference import ALPHA, Effect, Interval, Series, contrast_interval
from fairtrial.evaluation.statistics.measures import measure
from fairtrial.evaluation.statistics.metrics import SCORE_METRICS
from fairtrial.evaluation.statistics.quantities import Contrast, Key, Quantity, plan
from fairtrial.evaluation.statistics.ranking import auc
from fairtrial.evaluation.statistics.resampling import Resampler
from fairtrial.evaluation.verdicts.posthoc import baselines
from fairtrial.evaluation.warnings import Caution
from fairtrial.tables.bins import in_words
from fairtrial.tables.names import fold

Record = dict[str, Any]
GUARDING = ("auc", "accuracy", "balanced_accuracy", "tpr", "fpr", "positive_rate")
CLEARLY = 0.1  # above chance, in balanced accuracy
# With two groups and two classes, each of these gaps is the size of a contrast.
CONTRASTED = {"dpd": "positive_rate", "tpr_gap": "tpr", "eopp1": "tpr", "fpr_gap": "fpr", "eopp0": "fpr"}


def lost_draws(effect: Effect) -> str:
    return _lost(effect.lost_draws)


def _lost(draws: int) -> str:
    return f"undefined in {draws:,} resamples" if draws else ""


def _share(series: Series, quantity: Quantity) -> Effect:
    """Where resamples understate the variance of a share, the count of subjects sets a floor.

    They do if one subject holds most of the cases, and for AUC if a few positives happen to hold no hard case.
    """
    floor = quantity.unit if quantity.uneven else quantity.unit / 2 if quantity.key.metric == "auc" else 0
    return Effect(series, quantity.sample_size, floor)


def _spelling(group: str) -> str:
    """The form in which `Female` and `female`, or `<60` and `under 60`, name one group."""
    return " x ".join(in_words(part) for part in parts(fold(group)))


class Arms:
    def __init__(
        self,
        condition: Condition,
        settings: JudgeSettings,
        notes: Mapping[str, str],
        metrics: Collection[str] = METRICS,
        reservations: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """Only `metrics` are measured, with those that their guards need."""
        self.condition = condition.title
        posthoc = baselines(condition, settings)
        self.split, self.baselines = posthoc.test, posthoc.origins
        self.runs = self.split.runs
        self.notes = {arm: distinct(notes.get(one, "") for one in self.baselines.get(arm, (arm,))) for arm in self.runs}
        self.reservations = {arm: self._reservations(arm, reservations or {}) for arm in self.runs}
        shared = condition.shared_subjects
        leak = Remark.headed(Caution.SHARED_SUBJECTS, f"{shared:,} test subjects are also in another split")
        self.leak = leak if shared else None
        stated = [
            self._contrast(attribute_name(name), first, second) for name, (first, second) in settings.contrasts.items()
        ]
        for _, comparison in settings.claimed():
            if comparison.group is not None:
                found = self.find_group(attribute_name(comparison.attribute[0]), comparison.group)
                stated += [found] if isinstance(found, Contrast) else []
        resampler = Resampler(self.split, settings.resamples)
        self._groups = resampler.groups
        self._ends: dict[tuple[str, Quantity], Ends | None] = {}
        self.quantities = plan(self.split, resampler, dict.fromkeys(stated), {*metrics, *GUARDING})
        self.measures = {
            arm: measure(runs.values(), resampler, self.quantities.values()) for arm, runs in self.runs.items()
        }
        first = {arm: next(iter(runs.values())) for arm, runs in self.runs.items()}
        self.unseeded = {arm for arm, runs in self.runs.items() if all(map(first[arm].equals, runs.values()))}
        self.near_constant = {arm: self._near_constant(arm) for arm in self.runs}
        self.guards = {
            arm: distinct(
                [
                    *self.reservations[arm],
                    self.near_constant[arm],
                    self._below_majority(arm),
                    *self._doubtful_scores(arm),
                    posthoc.warnings.get(arm),
                ]
            )
            for arm in self.runs
        }

    def find_group(self, attribute: str, text: str) -> str | Contrast:
        """A group, or a contrast `A - B`, in the table's own spelling."""
        groups = {_spelling(group): group for group in self.split.attributes[attribute].groups}
        if _spelling(text) in groups:
            return groups[_spelling(text)]
        words = text.split(" - ")
        for cut in range(1, len(words)):  # a group's own name may hold " - "
            first, second = " - ".join(words[:cut]), " - ".join(words[cut:])
            if _spelling(first) in groups or cut == len(words) - 1:
                return self._contrast(attribute, first, second)
        raise UserError(f"{attribute} has no group '{text}' ({suggest(text, groups.values())})")

    def _contrast(self, attribute: str, *pair: str) -> Contrast:
        groups = {_spelling(group): group for group in self.split.attributes[attribute].groups if group != UNKNOWN}
        for name in pair:
            if _spelling(name) not in groups:
                raise UserError(f"{attribute} has no group '{name}' to contrast ({suggest(name, groups.values())})")
        return Contrast(attribute, *(groups[_spelling(name)] for name in pair))

    def _reservations(self, arm: str, stated: Mapping[str, Sequence[str]]) -> tuple[Remark, ...]:
        """A post-hoc baseline has those of the arm whose scores it reads."""
        source = self.baselines.get(arm, (arm,))[0]
        return distinct(Remark.headed(Caution.RESERVATION, f"in {source}, {text}") for text in stated.get(source, ()))

    def _near_constant(self, arm: str) -> Remark | None:
        """Under 5% of predictions depart from the commonest; for a rare disease, under a quarter as many as labels."""

        def dissent(classes: np.ndarray) -> float:
            return 1 - np.bincount(classes).max() / len(classes)

        limit = min(0.05, dissent(self.split.labels) / 4)
        count = sum(dissent(run.predictions) < limit for run in self.runs[arm].values())
        seeds = f" on {count} of {len(self.runs[arm])} seeds" if len(self.runs[arm]) > 1 else ""
        if not count:
            return None
        return Remark.headed(Caution.NEAR_CONSTANT, f"{arm} gives almost every case one class{seeds}, which looks fair")

    def _below_majority(self, arm: str) -> Remark | None:
        majority = np.bincount(self.split.labels).max() / len(self.split.labels)
        accuracy = self._estimate(arm, self.quantities[Key("accuracy")])
        if accuracy.get("low", accuracy["value"]) > majority + 1e-9:
            return None
        # A threshold that is tuned for a rare finding gives up accuracy, and may still be far better than chance.
        if (
            self._estimate(arm, self.quantities[Key("balanced_accuracy")]).get("low", 0)
            > 1 / len(np.unique(self.split.labels)) + CLEARLY
        ):
            return None
        doubt = f", but it may be as low as {accuracy['low']:.3f}" if accuracy["value"] > majority + 1e-9 else ""
        rates = f"{accuracy['value']:.3f} against {majority:.3f}"
        return Remark.headed(Caution.BELOW_MAJORITY, f"{arm} has accuracy {rates}{doubt}")

    def _doubtful_scores(self, arm: str) -> list[Remark]:
        """Those of the other class, say, or of whichever class was predicted."""
        run = next(iter(self.runs[arm].values()))
        if not len(run.scores) or arm in self.baselines:
            return []
        if len(run.scores) > 1:
            agreement, least = float(np.mean(run.scores.argmax(axis=0) == run.predictions)), 0.5
        else:  # any threshold gives an AUC of 1, and each fold has its own
            folds = np.zeros(len(run.predictions)) if run.folds is None else run.folds
            areas = [
                auc(run.predictions[own], np.c_[-run.scores[0], run.scores[0]][own])
                for own in folds == np.unique(folds)[:, None]
            ]
            agreement, least = max((area for area in areas if not np.isnan(area)), default=1), 0.75
        found = []
        if agreement < least:
            found.append(
                Remark.headed(
                    Caution.DISAGREEING, f"in {arm}, a score must be a class's probability, and no confidence"
                )
            )
        if (area := self._estimate(arm, self.quantities[Key("auc")])).get("high", 1) < 0.5:
            found.append(
                Remark.headed(
                    Caution.REVERSED_SCORES, f"{arm} has an AUC of {area['value']:.3f}: are they the other class's?"
                )
            )
        return found

    def quantity(self, key: Key, *arms: str) -> Quantity | None:
        """As far as these arms' own predictions define it."""
        if (quantity := self.quantities.get(key)) is None or quantity.undefined:
            return quantity
        for arm in arms:
            if key not in self.measures[arm].series:
                lack = "makes no such prediction" if key.metric in ("ppv", "npv") else "has no fold with both classes"
                return replace(quantity, undefined=Remark.note(f"on some seed, {arm} {lack}"))
            if (called := self.measures[arm].called.get(key, quantity.smallest)) < quantity.smallest:
                cell = f"{arm} makes only {called} such predictions"
                quantity = replace(quantity, smallest=called, effective=min(quantity.effective, called), cell=cell)
        return quantity

    def signed(self, arm: str, gap: Quantity) -> tuple[Series, float] | None:
        """For a gap that is the size of one contrast: that contrast, and what seeds of opposite sign add to the gap."""
        if gap.key.metric not in CONTRASTED or len(gap.groups) != 2 or gap.classes:
            return None
        first, second = (self._own(arm, CONTRASTED[gap.key.metric], group) for group in gap.groups)
        return first - second, max(self.measures[arm].series[gap.key].value - abs(first.value - second.value), 0)

    def _own(self, arm: str, metric: str, group: int) -> Series:
        return self.measures[arm].series[Key(metric, *self._groups[group])]

    def ends(self, arm: str, quantity: Quantity) -> Ends | None:
        """One arm's interval at any level. Its estimate and any claim about it share this."""
        if (arm, quantity) not in self._ends:
            self._ends[arm, quantity] = self._find_ends(arm, quantity)
        return self._ends[arm, quantity]

    def _find_ends(self, arm: str, quantity: Quantity) -> Ends | None:
        key, series = quantity.key, self.measures[arm].series[quantity.key]
        effect = Effect(series, quantity.sample_size, quantity.unit)
        is_share = not quantity.is_gap and key.metric not in ("brier", "ece")
        if is_share and not quantity.is_contrast:
            return _share(series, quantity).share_interval
        if is_share and (sides := self._sides(arm, key.metric, quantity)):
            return partial(contrast_interval, sides[0], sides[1], effect)
        if signed := self.signed(arm, quantity):
            sides, contrast = (
                self._sides(arm, CONTRASTED[key.metric], quantity),
                Effect(signed[0], quantity.sample_size),
            )

            def size(alpha: float) -> Interval:
                low, high = contrast_interval(sides[0], sides[1], contrast, alpha)
                return max(low, -high, 0), min(max(high, -low) + signed[1], 1)

            return size
        if not effect.varies:
            return None
        least, most = -1 if quantity.is_contrast else 0, 2 if key.metric in ("eodd", "eodd_abs") else 1

        def clipped(alpha: float) -> Interval:
            low, high = effect.interval(alpha)
            return max(low, least), min(high, most)

        return clipped

    def _estimate(self, arm: str, planned: Quantity) -> Record:
        quantity = self.quantity(planned.key, arm) or planned
        if quantity.undefined:
            return {"note": [quantity.undefined]}
        series = self.measures[arm].series[quantity.key]
        row: Record = {"value": series.value, "noise_floor": abs(series.bias) if series.bias else np.nan}
        if quantity.too_small:
            return row | {"note": [quantity.too_small]}
        if (ends := self.ends(arm, quantity)) is None:
            return row | {"note": ["no interval: the value is the same in every resample"]}
        low, high = ends(ALPHA)
        within = Remark(Caution.WITHIN_NOISE, Caution.WITHIN_NOISE) if self.within_noise(arm, quantity, low) else ""
        lost = int(np.isnan(series.draws).sum())
        return row | {"low": low, "high": high, "note": [within, _lost(lost), quantity.uneven]}

    def within_noise(self, arm: str, gap: Quantity, low: float) -> bool:
        """`low` is the low end of its interval, with which this must not disagree."""
        quiet = gap.key in self.measures[arm].within_noise
        return low <= 0 if self.signed(arm, gap) else quiet and (low <= 0 or gap.key.metric not in GAPS)

    def _sides(self, arm: str, metric: str, contrast: Quantity) -> list[Effect]:
        """The two groups' own effects, unless the contrast is over fewer classes than they are."""
        sides = [self.quantity(Key(metric, *self._groups[group]), arm) for group in contrast.groups]
        if any(side is None or side.classes != contrast.classes for side in sides):
            return []
        return [_share(self.measures[arm].series[side.key], side) for side in sides if side]

    def estimates(self) -> Iterator[Record]:
        for arm, runs in self.runs.items():
            for key, quantity in self.quantities.items():
                if arm in self.baselines and key.metric in SCORE_METRICS and key != Key("auc"):
                    continue  # these are the base arm's own
                row = self._estimate(arm, quantity)
                guards = (
                    [*self.guards[arm], self.leak, self.quantities[Key("accuracy")].uneven] if not key.group else []
                )
                yield (
                    row
                    | key._asdict()
                    | {
                        "condition": self.condition,
                        "arm": arm,
                        "cases": quantity.cases,
                        "subjects": quantity.subjects,
                        "seeds": len(runs),
                        "note": [*self.notes[arm], *row["note"], *quantity.notes, *guards],
                        "warnings": guards,
                    }
                )
