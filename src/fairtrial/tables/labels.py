"""What a table's labels mean: lists of findings, blank and uncertain labels, and which class is positive."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.tables.names import MISSING, BlankRule, UncertainRule, fold, natural

MAX_CLASSES = 100
NEGATIVE = {"0", "-1", "no", "n", "false", "negative", "neg"}
POSITIVE = {"1", "yes", "y", "true", "positive", "pos"}
_WITH_UNCERTAIN = {"-1", "0", "1"}
UNKNOWN_LABELS = {"", "unknown", "unk", "missing", "not available", "not reported", "unlabeled", "unlabelled", *MISSING}
COMMON = 5  # subjects or cases. A label that fewer have may be a note on one patient, which no page may show
_DENIAL = r"\b(no|not|without|negative)\b|\bnon"
_LIST_MARKS = r"\s*[|;,/]\s*|\s+(?:[+&]|and)\s+|(?<=\w)\+(?=\w)|\s*\n\s*|(?<=['\"])\s+(?=['\"])"


def findings(label: str) -> list[str]:
    """Of a cell such as `Edema|Mass`, `Edema, Mass`, `['Edema', 'Mass']` or `2 5`."""
    if fold(label) in UNKNOWN_LABELS or fold(label).isdigit():
        return [label]
    inside = found[1] if (found := re.fullmatch(r"[\[({](.*)[\])}]", label)) else label
    parts = inside.split() if re.fullmatch(r"[\d ]+", inside) else re.split(_LIST_MARKS, inside)
    return [name for part in parts if (name := part.strip("'\" "))]


def is_multi_label(labels: Iterable[str]) -> bool:
    """Whether some cells list findings that others hold too."""
    lists = [[fold(name) for name in findings(label)] for label in set(labels)]
    names = [name for one in lists for name in one]
    return any(len(one) > 1 for one in lists) and len(set(names)) < len(names)


def against_the_rest(labels: Collection[str], positives: Sequence[str], where: str | Path) -> dict[str, str]:
    """Each label's class, `A or B` or `not A or B`. A list is positive if it holds one of `positives`.

    An unknown label becomes "". It is no negative.
    """
    known = [label for label in labels if fold(label) not in UNKNOWN_LABELS]
    held = {label: {fold(name): name for name in findings(label)} for label in known}
    spelling = {key: name for names in held.values() for key, name in names.items()}
    spelling |= {fold(label): label for label in known}
    wanted: dict[str, set[str]] = {}
    for positive in positives:
        parts = set(map(fold, findings(positive)))
        if parts and fold(positive) in spelling:
            wanted[spelling[fold(positive)]] = parts
        elif parts and parts <= spelling.keys() and not is_multi_label(known):  # `2,3,4` can only mean three classes
            wanted |= {spelling[fold(name)]: {fold(name)} for name in findings(positive)}
        else:
            raise UserError(
                f"{where}: no class '{positive}' ({suggest(positive, list(spelling.values())[:MAX_CLASSES])})"
            )
    name = " or ".join(wanted)
    is_positive = {label: any(parts <= held[label].keys() for parts in wanted.values()) for label in known}
    _refuse_decimals([label for label in known if is_positive[label] and label not in wanted], known, where)
    return dict.fromkeys(labels, "") | {label: name if is_positive[label] else f"not {name}" for label in known}


def _refuse_decimals(picked: list[str], labels: list[str], where: str | Path) -> None:
    lists = [label for label in labels if len(findings(label)) > 1]
    if (doubtful := sorted(set(picked) & set(lists))) and all(re.fullmatch(r"\d+,5", label) for label in lists):
        raise UserError(f"{where}: the label {doubtful[0]} could be a grade or a list: write it with a . or with a |")


def refuse_near_misses(rest: Counter[str], positives: Sequence[str], where: str | Path, option: str) -> None:
    """A stray `flu?` or `flu (mild)` is no class of its own, and hardly a negative. `rest` counts the negatives."""
    words = [re.escape(fold(name)) for name in positives if re.search(r"[^\W\d]{3}", name)]
    for label in (label for label, count in rest.items() if words and count < COMMON):
        if re.search(rf"({'|'.join(words)})(?![^\W_])", fold(label)) and not re.search(_DENIAL, fold(label)):
            raise UserError(
                f"{where}: the label {label!r} names the finding, but would count as negative. Correct it in the "
                f"table, or add it to {option}"
            )


def the_rest(rest: Counter[str], name: str) -> tuple[str, list[str]]:
    """A sentence on what the negative class is made of, and the rare labels, which it only counts."""
    common = sorted((label for label, count in rest.most_common(20) if count >= COMMON), key=natural)
    rare = sorted(rest.keys() - set(common), key=natural)
    parts = [", ".join(f"'{label}'" for label in common)] if common else []
    parts += [f"{len(rare):,} rare labels"] if rare else []
    return f"The class '{name}' is made of {' and '.join(parts)}.", rare


def settled_labels(labels: pd.Series, blank: BlankRule, uncertain: UncertainRule) -> tuple[pd.Series, list[str]]:
    """A column of labels under the stated rules, with NaN for a row to leave out; and what was done.

    A word such as `unknown` or `NA` is a blank. But beside real blanks it says something else, and is never negative.
    """
    folded, remarks = labels.map({label: fold(label) for label in labels.unique()}), []
    rules: list[tuple[str, set[str], str]] = [(blank, UNKNOWN_LABELS, "blank"), (uncertain, {"-1"}, "uncertain")]
    if blank == "negative" and (folded == "").any():
        rules[:1] = [(blank, {""}, "blank"), ("skip", UNKNOWN_LABELS - {""}, "unknown")]
    for rule, words, kind in rules:
        if rule not in ("error", "class") and (rows := folded.isin(words)).any():
            labels = labels.mask(rows, np.nan if rule == "skip" else _spelling(rule, folded, labels))
            remarks.append(f"{rows.sum():,} {kind} labels {'were left out' if rule == 'skip' else f'count as {rule}'}.")
    return labels, remarks


def _spelling(side: str, folded: pd.Series, labels: pd.Series) -> str:
    """How this column writes a negative or a positive label."""
    words, usual = (POSITIVE, "1") if side == "positive" else (NEGATIVE - {"-1"}, "0")
    return str(next(iter(labels[folded.isin(words)].dropna()), usual))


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
