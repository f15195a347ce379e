"""Comparisons, outcomes and warnings in a reader's words."""

from collections.abc import Sequence
from math import isnan

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting.units import PLURALS, WITHOUT_IDS, worded

MARKS = {"holds": "\u2713 Holds", "ruled_out": "\u2717 Ruled out", "open": "? Open"}
_OUTCOMES = {
    ("holds", "better"): "The claim holds",
    ("holds", "no_worse"): "The claim holds, as any loss is smaller than the margin of {margin:g}",
    ("holds", "equivalent"): "The claim holds, as the difference lies within the margin of {margin:g}",
    ("ruled_out", "better"): "The claim is ruled out, as any gain is smaller than the margin of {margin:g}",
    ("ruled_out", "worse"): "The claim is ruled out, as the opposite was found",
    ("ruled_out", "no_worse"): "The claim is ruled out, as the loss is larger than the margin of {margin:g}",
    ("ruled_out", "equivalent"): "The claim is ruled out, as the difference is larger than the margin of {margin:g}",
}
# The kinds of warning whose own names are terms of art.
_LEADS: dict[str, str] = {
    Caution.NEAR_CONSTANT: "A model hardly varies its answer",
    Caution.BELOW_MAJORITY: "Not clearly better than always giving the commonest answer",
    **{worded(Caution.SHARED_SUBJECTS, unit): f"Test {PLURALS[unit]} were also trained on" for unit in PLURALS},
    Caution.FIXED_MODELS: "Single models",
    Caution.PROVISIONAL: "Few training runs",
    Caution.REVERSED: "The gap changed sides",
    Caution.WITHIN_NOISE: "Chance alone could explain this gap, so there may be none to close",
    Caution.LEVELLING_DOWN: "Fairer only by serving some groups worse",
    Caution.POSSIBLE_LOSS: "A possible price",
    Caution.UNEQUAL: "The models differ in more than their method",
}


def joined(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def images_of(cases: int, subjects: int, unit: str, item: str = "image") -> str:
    """Such as `90 images of 40 patients`."""
    if unit not in WITHOUT_IDS:
        return f"{cases:,} {item}s of {subjects:,} {PLURALS[unit]}"
    return f"{cases:,} {item}s" + (f", which are {subjects:,} without copies" if subjects != cases else "")


def task(classes: Sequence[str]) -> str:
    if len(classes) == 2:
        return f"\u201c{classes[1]}\u201d from \u201c{classes[0]}\u201d"
    return f"{len(classes)} classes apart"


def interval(value: float, low: float, high: float, sign: str = "", digits: int = 3) -> str:
    if isnan(value):
        return "undefined"
    form = f"{sign}z.{digits}f"
    return f"{value:{form}}" + ("" if isnan(low) else f" ({low:{form}} to {high:{form}})")


def is_contrast(row: Row) -> bool:
    return row.aim == "closer to 0"


def quantity(row: Row) -> str:
    """What a row of the comparisons measures, such as `sensitivity for sex female`."""
    name = METRICS[row.metric].name
    if is_contrast(row):
        return f"gap in {name} ({row.attribute} {row.group.replace(' - ', ' minus ', 1)})"
    if row.group:
        return f"{name} for {row.attribute} {row.group}"
    return f"{name} by {row.attribute}" if row.attribute else name


def effect(row: Row) -> str:
    """Both values, and the gain with its interval."""
    what = f"the {quantity(row)}" + (f", under the condition {row.condition}," if row.condition else "")
    if isnan(row.arm_value):
        return f"{what} could not be measured"
    sign = "+" if is_contrast(row) else ""
    ours = f"{row.arm_value:{sign}z.3f} for {row.arm}"
    if not row.control:
        ends = _ends(row.low + row.control_value, row.high + row.control_value, sign)
        return f"{what} was {ours}{ends}, against a target of {row.control_value:g}"
    both = f"{what} was {ours} and {row.control_value:{sign}z.3f} for {row.control}"
    if isnan(row.gain) or row.aim == "neither":
        return f"{both}, a difference of {row.difference:+z.3f}{_ends(row.low, row.high, '+')}"
    return f"{both}, a gain of {row.gain:+z.3f}{_ends(row.gain_low, row.gain_high, '+')}"


def _ends(low: float, high: float, sign: str) -> str:
    return "" if isnan(low) else f" (95% interval {low:{sign}z.3f} to {high:{sign}z.3f})"


def outcome(row: Row) -> str:
    """Of the comparison that decides a claim."""
    if row.outcome == "open":
        return "This trial cannot tell"
    lost = row.outcome == "ruled_out" and row.expect == "better" and (row.verdict == "worse" or isnan(row.margin))
    if row.outcome == "holds" and row.expect == "better" and row.shown_under < row.margin:
        return f"The claim holds, though the gain is smaller than the margin of {row.margin:g}"
    if row.outcome == "holds" and row.expect == "no_worse" and row.verdict == "worse":
        return f"The claim holds, as there is a loss, but one smaller than the margin of {row.margin:g}"
    sentence = _OUTCOMES[row.outcome, "worse" if lost else row.expect].format(margin=row.margin)
    # A margin is tested one-sidedly, so the 95% interval may reach past it.
    limits = {"better": [row.margin], "no_worse": [-row.margin], "equivalent": [-row.margin, row.margin]}[row.expect]
    straddles = "margin" in sentence and any(row.gain_low < limit < row.gain_high for limit in limits)
    return f"{sentence}, by the 90% interval" if straddles else sentence


def plainly(warning: Remark) -> tuple[str, str]:
    """A warning's lead and its detail."""
    heading, text = f"{warning.kind}: ", warning.text
    detail = text[len(heading) :] if text.lower().startswith(heading) else text
    return _LEADS.get(warning.kind, capitalised(warning.kind)), detail.removesuffix(".")
