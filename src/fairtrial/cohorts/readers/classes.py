"""The classes of a user's own images, and which of them is positive."""

from collections import Counter
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.options import option
from fairtrial.cohorts.settings import Manifest, OwnImages
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError, listed
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.labels import (
    MAX_CLASSES,
    POSITIVE,
    UNKNOWN_LABELS,
    against_the_rest,
    findings,
    has_uncertain,
    is_multi_label,
    refuse_near_misses,
    require_one_spelling,
    settled_labels,
    the_rest,
    two_sides,
)
from fairtrial.tables.names import fold, natural, usual_spellings

NAMED = 20


def settled(cells: pd.Series, settings: OwnImages, remarks: Remarks) -> pd.Series:
    """Labels under the rules for blank and uncertain ones, without the rows that those leave out."""
    labels, done = settled_labels(cells, settings.blank_labels, settings.uncertain_labels)
    remarks += done
    positives, uncertain = settings.positives(), cells.map(fold) == "-1"
    if settings.uncertain_labels == "positive" and uncertain.any() and set(map(fold, positives)) - POSITIVE:
        sides = against_the_rest(labels.dropna().unique(), positives, "positive")  # the finding is not spelt 1
        finding = min(filter(None, sides.values()), key=len)
        labels = labels.mask(uncertain, next(label for label, side in sides.items() if side == finding))
    return labels.dropna()


def unknown(labels: pd.Series, settings: OwnImages) -> tuple[pd.Series, str]:
    """Which labels are unknown and under no rule; and the problem with them."""
    kept = {fold(name) for merged in settings.classes for name in merged.of}
    words = {""} if settings.blank_labels == "class" else (UNKNOWN_LABELS - kept) | {""}
    wrong = labels.map(fold).isin(words)
    rules = "negative or skip" if (labels[wrong] == "").all() else "negative, skip or class"
    return wrong, f"has no class ({rule} can be {rules})" if (rule := option("blank_labels")) else "has no class"


def unified(cells: pd.Series) -> pd.Series:
    return cells.map(usual_spellings(cells.value_counts().to_dict()))


def with_classes(source: Source, settings: OwnImages, where: Path) -> Source:
    try:
        return _with_classes(source, settings, where)
    except UserError as error:  # the rows that were left out may be its cause
        raise UserError(listed([*source.problems, str(error)])) from None


def _with_classes(source: Source, settings: OwnImages, where: Path) -> Source:
    source.classes = found = sorted(set(source.cases["label"]), key=natural)
    require_one_spelling(found, where)
    if positives := settings.positives():
        if len(found) > 2 and "-1" in map(fold, found) and "-1" not in map(fold, positives):
            raise UserError(
                f"{where}: the label -1 may mean uncertain, and would count as negative: say with "
                f"{option('uncertain_labels')} whether it is positive, negative or skip"
            )
        return with_positive(source, positives, where)
    if is_multi_label(found):
        text = "The labels are lists of findings, and each list counts as a class."
        text += f" {option('positive')} picks one finding."
        text += f" With {option('findings')}, one model learns them all." if isinstance(settings, Manifest) else ""
        if len(found) > MAX_CLASSES:
            raise UserError(f"{where} has {len(found):,} classes. {text}")
        source.remarks.append(text)
        if not settings.classes:
            _unify_lists(source)
    elif has_uncertain(found) and not settings.classes:
        source.remarks.append("The label -1 counts as a class. If it means uncertain, set `uncertain_labels`.")
    _require_classes(source.classes, where)
    if not settings.classes:
        _put_positive_last(source.classes, None, where)
    return source


def with_positive(source: Source, positives: list[str], where: Path) -> Source:
    """Two classes, the positive one last. More are made two: the positive ones against the rest."""
    found = source.classes
    in_lists = {fold(name) for label in found for name in findings(label)} - set(map(fold, found))
    if len(found) <= 2 and len(positives) == 1 and fold(positives[0]) not in in_lists and not is_multi_label(found):
        _require_classes(found, where)
        _put_positive_last(found, positives[0], where)
        return source
    sides = against_the_rest(found, positives, where)
    if unsure := [label for label, side in sides.items() if not side]:
        raise UserError(
            f"{where}: with {option('positive')}, the label '{unsure[0]}' cannot be a class of its own: "
            f"{option('blank_labels')} can be negative or skip"
        )
    source.classes = sorted(set(sides.values()), key=len, reverse=True)  # `not A`, then `A`
    _require_classes(source.classes, where)
    labels = source.cases["label"].map(sides)
    rest = Counter(source.cases[labels == source.classes[0]].groupby("label")["subject"].nunique().to_dict())
    refuse_near_misses(rest, positives, where, option("positive"))
    source.remarks += _the_rest(rest, source.classes[0])
    source.cases = source.cases.assign(label=labels)
    return source


def _require_classes(classes: list[str], where: Path) -> None:
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(f"{where} has {len(classes):,} classes ({_quoted(classes[:5])}); 2 to {MAX_CLASSES} work")


def _put_positive_last(classes: list[str], positive: str | None, where: Path) -> None:
    if sides := two_sides(classes, positive, where, option("positive")):
        classes.sort(key=lambda name: sides[fold(name)])


def _unify_lists(source: Source) -> None:
    """`A, B` and `B|A` are one class."""
    first: dict[frozenset[str], str] = {}
    spelling = {label: first.setdefault(frozenset(map(fold, findings(label))), label) for label in source.classes}
    source.cases, source.classes = source.cases.assign(label=source.cases["label"].map(spelling)), [*first.values()]


def _the_rest(subjects: Counter[str], name: str) -> Remarks:
    sentence, rare = the_rest(subjects, name)
    remarks: Remarks = [sentence]
    if rare:
        remarks.append(Remark.local(f"Its rare labels are {_quoted(rare[:NAMED])}{', ...' if rare[NAMED:] else ''}."))
    return remarks


def _quoted(labels: list[str]) -> str:
    return ", ".join(f"'{label}'" for label in labels)
