"""What a page calls a subject, and what it says where a subject is no patient."""

import re
from collections.abc import Iterable

from fairtrial.config.remarks import Remark
from fairtrial.reporting.caveats import SYNTHETIC, caveat

# By a cohort's unit. A phantom is a generated patient, and `subject` serves where cohorts differ in their units.
PLURALS = {
    "patient": "patients",
    "lesion": "lesions",
    "study": "studies",
    "image": "images",
    "case": "cases",
    "phantom": "phantoms",
    "subject": "subjects",
}
WITHOUT_IDS = ("image", "case")  # each is its own subject. A case has given features, and no image
# The kinds of caveat.
MAY_RECUR = {
    "image": "no patient ids",
    "case": "unknown patients",
    "lesion": "only lesion ids",
    "study": "only study ids",
}


def recurrence(unit: str) -> list[Remark]:
    """The caveat of a cohort without patient ids."""
    if unit not in MAY_RECUR:
        return []
    risk = "If they do, a model may be tested on patients that it has seen, and intervals are too narrow"
    return [caveat(MAY_RECUR[unit], f"patients may recur among the {PLURALS[unit]}. {risk}")]


def unit_in(caveats: Iterable[Remark]) -> str:
    """A trial's unit, as its caveats give it away."""
    kinds = {one.kind for one in caveats}
    return next((unit for unit, kind in (MAY_RECUR | {"phantom": SYNTHETIC}).items() if kind in kinds), "patient")


def worded(text: str, unit: str) -> str:
    """Evaluation and training know only subjects."""
    return re.sub(r"\bsubject(s?)\b", lambda found: PLURALS[unit] if found[1] else unit, text)
