"""A claim that spans trials, as the summary shows it and as its metrics hold it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, isnan, nan
from types import SimpleNamespace
from typing import Any

from fairtrial.config.errors import counted
from fairtrial.evaluation.protocol import ResolvedSpanningClaim
from fairtrial.evaluation.rows import Row
from fairtrial.evaluation.verdicts.spanning import Pooled, PooledPart, control_gap, pool
from fairtrial.reporting import bars, claims, protocol, words
from fairtrial.reporting.effects import effect_of
from fairtrial.reporting.html import Html, grid, join, tag

_GAIN = ("gain", "gain_low", "gain_high", "shown_over", "shown_under", "margin", "level")


@dataclass
class Spanned:
    settings: ResolvedSpanningClaim
    parts: list[PooledPart]

    @cached_property
    def pooled(self) -> Pooled:
        return pool(self.parts)

    @cached_property
    def published(self) -> float:
        """The paper's gain, in the metric's units."""
        stated = self.settings.claim.published
        if isinstance(stated, str):
            return float(stated.removesuffix("%")) / 100 * control_gap(self.parts)
        return nan if stated is None else stated

    @property
    def published_lies(self) -> str | None:
        """Where, against the interval."""
        if isnan(self.published) or isnan(self.pooled.gain):
            return None
        if self.published > self.pooled.gain_high:
            return "above"
        return "below" if self.published < self.pooled.gain_low else "within"

    def section(self, titles: Mapping[str, str]) -> Html:
        """`titles` go by STUDY.TRIAL."""
        claim, pooled = self.settings.claim, self.pooled
        statement = claim.statement
        if (pooled.outcome, pooled.expect) == ("ruled_out", "better") and not isnan(pooled.margin):
            statement = f"{statement.removesuffix('.')}, by {pooled.margin:.3g} or more"
        title = tag("b", "Primary claim: " if claim.primary else "", statement)
        trials, sentence = {part.name: titles[part.name.rpartition(".")[0]] for part in self.parts}, self.sentence()
        for name, trial in trials.items():  # a reason may begin with a part's name
            sentence = sentence.replace(f"{words.capitalised(name)} ", f"{words.quoted(trial)} ")
        text = tag("div", title, protocol.label(self.settings.standing), tag("p", sentence))
        # All its pictures have one scale.
        farthest = bars.reach(_as_gain(row) for row in (pooled, *(part.row for part in self.parts)))
        picture = bars.bar(_as_gain(pooled), farthest, pooled.outcome)
        head = tag("section", claims.badge(pooled.outcome), text, picture, css=f"claim {pooled.outcome}")
        rows = [
            [
                part.data_set,
                join([trials[part.name], tag("small", words.compared(part.row))]),
                words.interval(part.row.gain, part.row.gain_low, part.row.gain_high, "+"),
                claims.badge(part.row.outcome),
                bars.bar(_as_gain(part.row), farthest, part.row.outcome),
            ]
            for part in self.parts
        ]
        return join([head, grid(["Data set", "Part", "Gain", "Alone", ""], rows, numeric=[2], css="parts")])

    def sentence(self) -> str:
        pooled, effect = self.pooled, effect_of(_as_gain(self.pooled))
        count = len({part.data_set for part in self.parts})
        these = f"these {counted(count, 'data set')}" if count > 1 else "this data set"
        margin = "" if isnan(pooled.margin) else f", against a mean margin of {pooled.margin:.3g}"
        stated, lies = self.settings.claim.published, self.published_lies
        share = f", which is {stated} of the controls' mean gap," if isinstance(stated, str) else ""
        sentences = [
            "" if isnan(pooled.gain) else f"the mean gain on {these} was {effect.number}{effect.interval}{margin}",
            pooled.reason,
            f"the published gain of {self.published:.3g}{share} lies {lies} that interval" if lies else "",
            "parts that share a data set count as one" if count < len(self.parts) else "",
            f"this is about {pooled.about}, and says nothing of other data sets",
        ]
        return " ".join(f"{words.capitalised(text)}." for text in sentences if text)

    def metrics(self) -> dict[str, Any]:
        standing, lies = self.settings.standing, self.published_lies
        return {
            "primary": self.settings.claim.primary,
            **_figures(self.pooled),
            **({"published": float(f"{self.published:.4g}"), "published_lies": lies} if lies else {}),
            "about": self.pooled.about,
            **(protocol.metrics(standing) if standing else {}),
            "parts": {part.name: {"data_set": part.data_set, **_figures(part.row)} for part in self.parts},
        }


def _as_gain(row: Row) -> Row:
    """A row that is drawn as a gain, whether it has a control or a target."""
    return SimpleNamespace(control="control", aim="higher", **{column: getattr(row, column) for column in _GAIN})


def _figures(row: Row) -> dict[str, Any]:
    numbers = {"gain": row.gain, "low": row.gain_low, "high": row.gain_high, "margin": row.margin}
    rounded = {name: float(f"{value:.4g}") if isfinite(value) else None for name, value in numbers.items()}
    return {"outcome": row.outcome, **rounded}
