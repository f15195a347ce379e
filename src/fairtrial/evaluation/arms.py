"""The arms of one condition, measured on shared resamples; their estimates, and the guards on a single arm."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fairtrial.bins import in_words
from fairtrial.errors import UserError
from fairtrial.evaluation.attributes import UNKNOWN, attribute_name
from fairtrial.evaluation.inference import Effect, contrast_interval
from fairtrial.evaluation.measures import measure
from fairtrial.evaluation.metrics import SCORE_METRICS
from fairtrial.evaluation.posthoc import add_baselines
from fairtrial.evaluation.predictions import Condition
from fairtrial.evaluation.quantities import Contrast, Key, Quantity, plan
from fairtrial.evaluation.resampling import Resampler
from fairtrial.evaluation.settings import JudgeSettings, parts
from fairtrial.evaluation.warnings import Caution
from fairtrial.remarks import Remark, Remarks
from fairtrial.settings import suggest
from fairtrial.spelling import fold

Record = dict[str, Any]


def lost_draws(effect: Effect) -> str:
    return f"undefined in {effect.lost_draws:,} resamples" if effect.lost_draws else ""


def _spelling(group: str) -> str:
    """The form in which `Female` and `female`, or `<60` and `under 60`, name one group."""
    return " x ".join(in_words(part) for part in parts(fold(group)))


class Arms:
    def __init__(self, condition: Condition, settings: JudgeSettings, notes: Mapping[str, str]) -> None:
        self.condition = condition.title
        self.split, self.baselines = add_baselines(condition, settings)
        self.runs = self.split.runs
        self.notes = {arm: Remarks(notes.get(one, "") for one in self.baselines.get(arm, (arm,))) for arm in self.runs}
        shared = condition.shared_subjects
        leak = Remark.headed(Caution.SHARED_SUBJECTS, f"{shared:,} test subjects are also in another split")
        self.leak = leak if shared else ""
        stated = [
            self._contrast(attribute_name(name), first, second) for name, (first, second) in settings.contrasts.items()
        ]
        for _, comparison in settings.claimed():
            if comparison.group is not None:
                found = self.find_group(attribute_name(comparison.attribute[0]), comparison.group)
                stated += [found] if isinstance(found, Contrast) else []
        resampler = Resampler(self.split, settings.resamples)
        self._groups = resampler.groups
        self.quantities = plan(self.split, resampler, dict.fromkeys(stated))
        self.measures = {
            arm: measure(runs.values(), resampler, self.quantities.values()) for arm, runs in self.runs.items()
        }
        first = {arm: next(iter(runs.values())) for arm, runs in self.runs.items()}
        self.unseeded = {arm for arm, runs in self.runs.items() if all(map(first[arm].equals, runs.values()))}
        self.near_constant = {arm: self._near_constant(arm) for arm in self.runs}
        self.guards = {arm: Remarks([self.near_constant[arm], self._below_majority(arm)]) for arm in self.runs}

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

    def _near_constant(self, arm: str) -> str:
        """Under 5% of predictions depart from the commonest; for a rare disease, under a quarter as many as labels."""

        def dissent(classes: np.ndarray) -> float:
            return 1 - np.bincount(classes).max() / len(classes)

        limit = min(0.05, dissent(self.split.labels) / 4)
        count = sum(dissent(run.predictions) < limit for run in self.runs[arm].values())
        seeds = f" on {count} of {len(self.runs[arm])} seeds" if len(self.runs[arm]) > 1 else ""
        if not count:
            return ""
        return Remark.headed(Caution.NEAR_CONSTANT, f"{arm} gives almost every case one class{seeds}, which looks fair")

    def _below_majority(self, arm: str) -> str:
        majority = np.bincount(self.split.labels).max() / len(self.split.labels)
        accuracy = self._estimate(arm, self.quantities[Key("accuracy")])
        if accuracy.get("low", accuracy["value"]) > majority + 1e-9:
            return ""
        doubt = f", but it may be as low as {accuracy['low']:.3f}" if accuracy["value"] > majority + 1e-9 else ""
        rates = f"{accuracy['value']:.3f} against {majority:.3f}"
        return Remark.headed(Caution.BELOW_MAJORITY, f"{arm} has accuracy {rates}{doubt}")

    def _estimate(self, arm: str, quantity: Quantity) -> Record:
        if quantity.undefined:
            return {"note": quantity.undefined}
        series = self.measures[arm].series[quantity.key]
        row: Record = {"value": series.value, "noise_floor": abs(series.bias) if series.bias else np.nan}
        if quantity.too_small:
            return row | {"note": quantity.too_small}
        effect = Effect(series, quantity.smallest)
        is_share = not quantity.is_gap and quantity.key.metric not in ("brier", "ece")
        if is_share and not quantity.is_contrast:
            low, high = effect.share_interval()
        elif is_share and (sides := self._sides(arm, quantity)):
            low, high = contrast_interval(sides[0], sides[1], effect)
        elif effect.varies:
            most = 2 if quantity.key.metric in ("eodd", "eodd_abs") else 1
            low, high = np.clip(effect.interval(), -1 if quantity.is_contrast else 0, most)
        else:
            return row | {"note": "no interval: the value is the same in every resample"}
        within = "within the noise floor" if quantity.key in self.measures[arm].within_noise else ""
        return row | {"low": low, "high": high, "note": Remarks([within, lost_draws(effect)])}

    def _sides(self, arm: str, contrast: Quantity) -> list[Effect]:
        """The two groups' own effects, unless the contrast is over fewer classes than they are."""
        sides = [self.quantities[Key(contrast.key.metric, *self._groups[group])] for group in contrast.groups]
        if any(side.classes != contrast.classes for side in sides):
            return []
        return [Effect(self.measures[arm].series[side.key], side.smallest) for side in sides]

    def estimates(self) -> Iterator[Record]:
        for arm, runs in self.runs.items():
            for key, quantity in self.quantities.items():
                if arm in self.baselines and key.metric in SCORE_METRICS and key != Key("auc"):
                    continue  # these are the base arm's own
                row = self._estimate(arm, quantity)
                guards = [self.guards[arm], self.leak] if not key.group else []
                yield (
                    row
                    | key._asdict()
                    | {
                        "condition": self.condition,
                        "arm": arm,
                        "cases": quantity.cases,
                        "subjects": quantity.subjects,
                        "seeds": len(runs),
                        "note": Remarks([self.notes[arm], row["note"], quantity.note, *guards]),
                        "warnings": Remarks(guards),
                    }
                )
