"""What a table's labels mean: lists of findings, blank and uncertain labels, and which class is positive."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.tables.names import BlankRule, UncertainRule, fold

MAX_CLASSES = 100
NEGATIVE = {"0", "-1", "no", "n", "false", "negative", "neg"}
POSITIVE = {"1", "yes", "y", "true", "positive", "pos"}
_WITH_UNCERTAIN = {"-1", "0", "1"}
_LIST_MARKS = r"\s*[|;]\s*"


def findings(label: str) -> list[str]:
    """Of a cell such as `Edema|Mass`."""
    return re.split(_LIST_MARKS, label)


def is_multi_label(labels: Iterable[str]) -> bool:
    """Whether some cells list findings that others hold too."""
    lists = [[fold(name) for name in findings(label)] for label in set(labels)]
    names = [name for one in lists for name in one]
    return any(len(one) > 1 for one in lists) and len(set(names)) < len(names)


def one_finding(labels: pd.Series, finding: str) -> pd.Series | None:
    """Each list as `FINDING` or `not FINDING`. None if these are no lists, or none names the finding."""
    distinct = labels.unique()
    spellings = [name for label in distinct for name in findings(label) if fold(name) == fold(finding)]
    if not spellings or not is_multi_label(distinct):
        return None
    name = spellings[0]
    has = {label: fold(name) in map(fold, findings(label)) for label in distinct}
    return labels.map({label: label and (name if has[label] else f"not {name}") for label in distinct})


def settled_labels(labels: pd.Series, blank: BlankRule, uncertain: UncertainRule) -> tuple[pd.Series, list[str]]:
    """A column of 1, 0, -1 and blanks under the stated rules, with NaN for a row to leave out; and what was done."""
    folded, remarks = labels.map({label: fold(label) for label in labels.unique()}), []
    for rule, word, kind in ((blank, "", "blank"), (uncertain, "-1", "uncertain")):
        if rule not in ("error", "class") and (rows := folded == word).any():
            labels = labels.mask(rows, {"negative": "0", "positive": "1", "skip": np.nan}[rule])
            remarks.append(f"{rows.sum():,} {kind} labels {'were left out' if rule == 'skip' else f'count as {rule}'}.")
    return labels, remarks


def has_uncertain(classes: Iterable[str]) -> bool:
    return set(map(fold, classes)) == _WITH_UNCERTAIN


def require_one_spelling(classes: Collection[str], where: str | Path) -> None:
    """Beside `no`, a label such as -1 or `n` may be another spelling or another class."""
    folded = set(map(fold, classes))
    repeated = len(folded & NEGATIVE) > 1 or len(folded & POSITIVE) > 1
    if repeated and folded <= NEGATIVE | POSITIVE and not folded <= _WITH_UNCERTAIN:
        raise UserError(f"{where}: the classes {', '.join(classes)} spell yes and no in several ways; use one pair")


def class_named(name: str, classes: Collection[str], where: str | Path) -> str:
    """The class as the table spells it."""
    for known in classes:
        if fold(known) == fold(name):
            return known
    names = list(dict.fromkeys(finding for label in classes for finding in findings(label)))
    raise UserError(f"{where}: no class '{name}' ({suggest(name, names[:MAX_CLASSES])})")


def two_sides(classes: Collection[str], positive: str | None, where: str | Path, option: str) -> dict[str, int] | None:
    """1 for the positive class and 0 for the other, by their folded names; None if there are more classes.

    The positive class is never guessed. `option` is how the user names it.
    """
    folded = list(map(fold, classes))
    if set(folded) <= NEGATIVE | POSITIVE and not {"0", "-1"} <= set(folded):
        if positive is None or fold(positive) in POSITIVE:
            return {key: int(key in POSITIVE) for key in folded}
        if fold(positive) in NEGATIVE:
            return {key: int(key in NEGATIVE) for key in folded}
    if positive is None:
        if len(classes) > 2:
            return None
        raise UserError(f"{where}: which of {' and '.join(classes)} is the finding? Name it with {option}")
    chosen = fold(class_named(positive, classes, where))
    if len(classes) > 2:
        raise UserError(f"{where}: a positive class needs two classes, but the table has {', '.join(classes)}")
    return {key: int(key == chosen) for key in folded}


def telling_names(classes: list[str], column: str | None) -> list[str]:
    """Classes as a sentence names them. A bare 1 or yes says nothing without its column."""
    return [f"{column} {name}" if column and fold(name) in NEGATIVE | POSITIVE else name for name in classes]
