"""Claims at their boundary: the margin or target is the true value, so that a decision is a wrong one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.result_files import Record
from fairtrial.evaluation.rows import grouped
from fairtrial.evaluation.settings import EVERY_FINDING, JudgeSettings
from fairtrial.evaluation.verdicts.comparisons import compare
from fairtrial.evaluation.verdicts.decisions import conclude
from fairtrial.evaluation.verdicts.measured import measure_condition
from fairtrial.evaluation.verdicts.outcomes import HOLDS, RULED_OUT, VOID, overall
from fairtrial.evaluation.verdicts.requests import requests
from simulated_studies.common import ARMS, Study, Truth
from simulated_studies.settings import FOUR, LAST_LESS_FIRST, MEASURES, Setting

EQUAL = 1e-6
Event = tuple[str, str, bool]  # a measure, what may happen to it, and whether it did


@dataclass(frozen=True)
class Claim:
    measure: str
    kind: str
    comparisons: tuple[dict[str, Any], ...]
    wrong: tuple[str, ...] = (HOLDS, RULED_OUT)  # outcomes
    difference: float | None = None  # the true one, where its interval is to be checked


class Judging:
    """The claims of one truth, and what becomes of them in any study."""

    def __init__(self, setting: Setting, measures: Sequence[str], truth: Truth, study: Study, resamples: int) -> None:
        self.setting, options = setting, {"resamples": resamples, **setting.judge}
        attribute = study.conditions[0].test.attributes.get("group")
        last = attribute.groups[-2] if attribute else ""
        self.claims = [one for name in measures for one in _boundary_claims(setting, name, truth, f"{last} - 0")]
        if set(FOUR) <= set(measures):
            parts = [one.comparisons[0] for one in self.claims if one.kind == "better" and one.measure in FOUR]
            self.claims.append(Claim("four comparisons", "all better", tuple(parts), (RULED_OUT,)))
        declared = {
            f"claim_{place}": {"statement": one.kind, "comparisons": one.comparisons}
            for place, one in enumerate(self.claims)
        }
        self.settings = JudgeSettings(claims=declared, contrasts={"group": (last, "0")} if last else {}, **options)
        self.metrics = {MEASURES[name].metric for name in measures}

    def events(self, study: Study) -> Iterator[Event]:
        """It takes the steps of `judge`, without the tables of estimates."""
        measured = measure_condition(study.conditions, self.settings, {}, {}, self.metrics)
        asked = grouped((one for one in requests(measured, "", {}) if one.claim), lambda one: one.claim)
        for claim, own in zip(self.claims, asked.values(), strict=True):
            found = [compare(measured, request, pipeline=self.setting.pipeline) for request in own]
            if len(found) == 1:  # without its claim's name it has the same outcome, and spares the forecast
                found[0].request = replace(found[0].request, claim="")
            for event, happened in _events(claim, conclude(found)):
                yield claim.measure, event, bool(happened)


def _events(claim: Claim, rows: list[Record]) -> Iterator[tuple[str, bool]]:
    outcome, row = overall([row["outcome"] for row in rows]), rows[0]
    for wrong in claim.wrong:
        yield f"wrong: {claim.kind}, {wrong}", outcome == wrong
    tested = all(row["p"] is not None for row in rows)
    if claim.kind == "better":
        yield f"about: {row['about']}", True
        yield "judged", tested
        yield "void", row["reason"].startswith(VOID)
        yield "significant", tested and all(row["p"] < 0.05 for row in rows)
    if claim.kind == "wide margin":
        yield "power", outcome == RULED_OUT
        yield "wrong: holds, though shown under the margin", outcome == HOLDS and row["shown_under"] < row["margin"]
    if tested and claim.difference is not None:
        what = "difference" if row["control"] else "one arm"
        yield f"covered: {what}", row["low"] - EQUAL <= claim.difference <= row["high"] + EQUAL


def _boundary_claims(setting: Setting, measure: str, truth: Truth, contrast: str) -> Iterator[Claim]:
    key = MEASURES[measure]
    metric, is_contrast = METRICS[key.metric], key.group == LAST_LESS_FIRST
    on = {"metric": key.metric, "attribute": [key.attribute] if key.attribute else [], "finding": key.finding or None}
    on["group"] = contrast if is_contrast else None
    values = {arm: truth[arm][measure] for arm in ARMS}
    # A contrast is judged by the mean size of each run's, which may be more than the size of their mean.
    sizes = {arm: truth[arm].get(f"size of {measure}", abs(values[arm])) for arm in ARMS}
    at_zero = is_contrast or metric.is_gap
    direction = -1 if setting.judge.get("lower_is_better") else metric.direction or 1
    merits = {arm: -sizes[arm] if at_zero else direction * values[arm] for arm in ARMS}
    winner, loser = sorted(ARMS, key=merits.__getitem__, reverse=True)
    gain = merits[winner] - merits[loser]

    def claim(kind: str, arm: str, control: str, expect: str, margin: float | None, **options: Any) -> Claim:
        comparison = on | {"arm": arm, "control": control, "expect": expect, "margin": margin}
        if setting.shares and margin and control:
            comparison["margin"] = f"{100 * margin / sizes[control]}%"
        return Claim(measure, kind, (comparison | {"target": options.pop("target", None)},), **options)

    difference = None if key.finding == EVERY_FINDING else values[winner] - values[loser]
    if gain <= EQUAL:
        yield claim("better", winner, loser, "better", None, difference=difference)
    else:  # a true gain makes `holds` right
        yield claim("better", winner, loser, "better", gain, wrong=(RULED_OUT,), difference=difference)
    if setting.power_at:
        yield claim("wide margin", winner, loser, "better", setting.power_at, wrong=() if gain > EQUAL else (HOLDS,))
    if key.finding == EVERY_FINDING:
        return
    if gain > EQUAL:
        if metric.direction and not (setting.shares and gain >= sizes[winner]):  # a share is under 100%
            yield claim("no worse", loser, winner, "no_worse", gain)
        yield claim("equivalent", winner, loser, "equivalent", gain)
    if setting.only_equal:
        return
    own = values["arm"]
    if at_zero:
        yield claim("within its size", "arm", "", "equivalent", max(sizes["arm"], EQUAL), difference=own)
    elif metric.direction:
        yield claim("reaches its value", "arm", "", "no_worse", EQUAL, target=own, difference=0)
    else:
        yield claim("under its value", "arm", "", "equivalent", 1, target=own - 1, difference=1)
        yield claim("over its value", "arm", "", "equivalent", 1, target=own + 1)
