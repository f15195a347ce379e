"""Comparisons, outcomes and warnings in a reader's words."""

from math import isnan

from fairtrial.config.errors import joined
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row
from fairtrial.evaluation.verdicts.outcomes import NO_GAP
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting.effects import confidence, effect_of, is_contrast, level_of
from fairtrial.reporting.units import PLURALS, WITHOUT_IDS, worded

MARKS = {"holds": "\u2713 Holds", "ruled_out": "\u2717 Ruled out", "open": "? Open"}
_OUTCOMES = {
    ("holds", "better"): "The claim holds",
    ("holds", "no_worse"): "The claim holds, as any loss is smaller than the margin of {margin}",
    ("holds", "equivalent"): "The claim holds, as the difference lies within the margin of {margin}",
    ("ruled_out", "better"): "A gain of {margin} or more is ruled out",
    ("ruled_out", "no_worse"): "The claim is ruled out, as the loss is larger than the margin of {margin}",
    ("ruled_out", "equivalent"): "The claim is ruled out, as the difference is larger than the margin of {margin}",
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
    Caution.MISSED_TARGET: "A threshold missed its target",
    Caution.UNEQUAL: "The models differ in more than their method",
}


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def images_of(cases: int, subjects: int, unit: str, item: str = "image") -> str:
    """Such as `90 images of 40 patients`."""
    if unit not in WITHOUT_IDS:
        return f"{cases:,} {item}s of {subjects:,} {PLURALS[unit]}"
    return f"{cases:,} {item}s" + (f", which are {subjects:,} without copies" if subjects != cases else "")


def interval(value: float, low: float, high: float, sign: str = "", digits: int = 3) -> str:
    if isnan(value):
        return "undefined"
    form = f"{sign}z.{digits}f"
    return f"{value:{form}}" + ("" if isnan(low) else f" ({low:{form}} to {high:{form}})")


def quoted(name: str) -> str:
    return f"\u201c{name}\u201d"


def minus(contrast: str) -> str:
    """`A - B` as `A minus B`, unless a group's own name holds the same dash."""
    return contrast.replace(" - ", " minus ") if contrast.count(" - ") == 1 else contrast


def p_value(p: float) -> str:
    return "" if isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def equals(p: float) -> str:
    """To follow the letter p."""
    return p_value(p) if p < 0.001 else f"= {p_value(p)}"


def p_values(row: Row) -> list[str]:
    return [f"{name} {equals(p)}" for name, p in (("p", row.p), ("Holm p", row.p_holm)) if not isnan(p)]


def measure(metric: str, finding: str) -> str:
    return METRICS[metric].name + (f" of {quoted(finding)}" if finding else "")


def quantity(row: Row) -> str:
    """What a row of the comparisons measures, such as `sensitivity for sex female`."""
    name = measure(row.metric, row.finding)
    if is_contrast(row):
        return f"gap in {name} ({row.attribute} {minus(row.group)})"
    if row.group:
        return f"{name} for {row.attribute} {row.group}"
    return f"{name} by {row.attribute}" if row.attribute else name


def under(condition: str) -> str:
    """An external cohort's condition is `on COHORT`."""
    return condition if not condition or condition.startswith("on ") else f"under the condition {condition}"


def model(arm: str, condition: str) -> str:
    """As a table's cell names it."""
    return f"{arm}, {condition}" if condition else arm


def compared(row: Row) -> str:
    """Such as `new against old: AUC`."""
    who = f"{row.arm} against {row.control}" if row.control else row.arm
    return f"{model(who, row.condition)}: {quantity(row)}"


def direction(row: Row) -> str:
    """Which group a contrast puts lower, as a sentence. A sign alone is easily misread."""
    if not is_contrast(row) or row.group.count(" - ") != 1:
        return ""
    first, second = row.group.partition(", adjusted for ")[0].split(" - ")
    if NO_GAP in row.reason:
        return ""
    excludes_zero = (row.low + row.control_value) * (row.high + row.control_value) > 0
    if not row.control and not excludes_zero:
        return ""
    values = {row.arm: row.arm_value} | ({row.control: row.control_value} if row.control else {})
    lower = {arm: first if value < 0 else second for arm, value in values.items() if abs(value) >= 0.0005}
    said = [f"for {group} with {arm}" for arm, group in lower.items()]
    if len(lower) == len(values) and len(set(lower.values())) == 1:
        said = [f"for {lower[row.arm]}" + (", with both models" if row.control else "")]
    return f"The estimated {METRICS[row.metric].name} was lower {joined(said)}" if said else ""


def margin(row: Row) -> str:
    """Such as `0.02`, or `0.031 (25% of the control's gap)`."""
    if isnan(row.margin_share):
        return "" if isnan(row.margin) else f"{row.margin:g}"
    return share_of_gap(row) if isnan(row.margin) else f"{row.margin:.3g} ({share_of_gap(row)})"


def share_of_gap(row: Row) -> str:
    return f"{100 * row.margin_share:g}% of the control's gap"


def effect(row: Row) -> str:
    """Both values, and the gain with its interval."""
    what = f"the {quantity(row)}" + (f", {under(row.condition)}," if row.condition else "")
    if isnan(row.arm_value):
        return f"{what} could not be measured"
    sign, shown = "+" if is_contrast(row) else "", effect_of(row)
    ours = f"{row.arm_value:{sign}z.3f} for {row.arm}"
    if not row.control:
        return f"{what} was {ours}{shown.interval}, against a target of {row.control_value:g}"
    both = f"{what} was {ours} and {row.control_value:{sign}z.3f} for {row.control}"
    return both if isnan(shown.value) else f"{both}, a {shown.name} of {shown.number}{shown.interval}"


def outcome(row: Row) -> str:
    """Of the comparison that decides a claim."""
    if row.outcome == "open":
        return "This trial cannot tell"
    if row.outcome == "ruled_out" and row.expect == "better" and (row.verdict == "worse" or isnan(row.margin)):
        gain = f"A gain of {margin(row)} or more" if margin(row) else "A gain"
        return f"{gain} is ruled out, and {'a loss was found' if row.control else 'the target was missed'}"
    if row.outcome == "holds" and row.expect == "no_worse" and row.verdict == "worse":
        return f"The claim holds, as there is a loss, but one smaller than the margin of {margin(row)}"
    sentence = _OUTCOMES[row.outcome, row.expect].format(margin=margin(row))
    # A margin is tested one-sidedly, so the two-sided interval may reach past it.
    limits = {"better": [row.margin], "no_worse": [-row.margin], "equivalent": [-row.margin, row.margin]}[row.expect]
    by_margin = (row.outcome, row.expect) != ("holds", "better")
    if by_margin and any(row.gain_low < limit < row.gain_high for limit in limits):
        return f"{sentence}, by the one-sided {confidence(level_of(row))} bound"
    return sentence


def plainly(warning: Remark) -> tuple[str, str]:
    """A warning's lead and its detail."""
    heading, text = f"{warning.kind}: ", warning.text
    detail = text[len(heading) :] if text.lower().startswith(heading) else text
    return _LEADS.get(warning.kind, capitalised(warning.kind)), detail.removesuffix(".")
