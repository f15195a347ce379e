"""The classes, subjects and attributes of a user's own images, from table cells, DICOM tags or paths."""

import re
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import FOR_TRIALS
from fairtrial.cohorts.decoding import read_tags
from fairtrial.cohorts.options import option
from fairtrial.cohorts.settings import OwnImages
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import MAX_GROUPS, doubtful_groups, is_unknown
from fairtrial.tables.ids import ROUNDED, is_rounded, subjects_of
from fairtrial.tables.labels import (
    MAX_CLASSES,
    class_named,
    has_uncertain,
    is_multi_label,
    one_finding,
    require_one_spelling,
    two_sides,
)
from fairtrial.tables.names import fold, natural, usual_spellings
from fairtrial.tables.numbers import is_measurement, measurements

NO_SUBJECTS = "There are no subject ids. If a patient has several images, splits leak and intervals are too narrow."


class AbsentTag(UserError):
    """No image has a DICOM tag that the settings name."""


def unified(cells: pd.Series) -> pd.Series:
    return cells.map(usual_spellings(cells.value_counts().to_dict()))


def subjects(cells: pd.Series, cases: pd.Series, source: Source, where: Path) -> pd.Series:
    with source.noting():
        refuse(cells.map(is_rounded), cells, where, ROUNDED)
    found = cells.map(subjects_of(cells.unique()))
    if (absent := found == "").any():
        source.remarks.append(f"{absent.sum():,} rows have no subject, and count as their own.")
    return found.mask(absent, cases)


def attribute(name: str, cells: pd.Series, settings: OwnImages, source: Source, where: Path) -> pd.Series:
    """Numbers if it has bins, and otherwise groups. It is all unknown if it has a problem."""
    with source.noting():
        values, remark = (
            measurements(cells, where, settings.bins[name]) if name in settings.bins else _groups(cells, where)
        )
        source.remarks += [f"In {name}, {remark}."] if remark else []
        return values
    return pd.Series(float("nan") if name in settings.bins else "", cells.index)


def _groups(cells: pd.Series, path: Path) -> tuple[pd.Series, str]:
    groups = unified(cells)
    names = sorted(name for name in groups.unique() if not is_unknown(name))
    if len(names) > MAX_GROUPS or is_measurement(cells):
        raise UserError(f"{path}: column '{cells.name}' has {len(names):,} values. If it is a number, give it `bins`")
    return groups.where(groups.isin(names), ""), doubtful_groups(names)


def add_from_files(source: Source, settings: OwnImages, where: Path, *, has_subjects: bool) -> None:
    """What the files' DICOM tags and paths say."""
    cases = source.cases = source.cases.copy()
    if keywords := list(dict.fromkeys(filter(None, [*settings.dicom_tags.values(), settings.subject_tag]))):
        tags = read_tags(cases["file"], keywords)
        if empty := [keyword for keyword in keywords if (tags[keyword] == "").all()]:
            raise AbsentTag(f"no image is a DICOM file with a value for {empty[0]}")
    for name, keyword in settings.dicom_tags.items():
        cases[name] = attribute(name, tags[keyword].rename(name), settings, source, where)
    if has_subjects and (settings.subject_tag or settings.subject_pattern):
        raise UserError(f"{where} has a column of subjects, so leave out `subject_tag` and `subject_pattern`")
    if settings.subject_tag:
        cases["subject"] = subjects(tags[settings.subject_tag], cases["case"], source, where)
    elif pattern := settings.subject_pattern:
        found = cases["case"].map(lambda path: match[0] if (match := re.search(pattern, path)) else "")
        if (found == "").all():
            raise UserError(f"`subject_pattern` matches no path, such as {cases['case'].iloc[0]}")
        cases["subject"] = subjects(found, cases["case"], source, where)
    elif not has_subjects:
        pattern = pattern_in_paths(cases["case"])
        hint = f" The paths seem to name them: set `subject_pattern: '{pattern}'`." if pattern else ""
        source.remarks.append(Remark(FOR_TRIALS, NO_SUBJECTS + hint))


def pattern_in_paths(paths: pd.Series) -> str | None:
    patterns = [rf"{word}_?\d+" for word in ("patient", "person", "subject")]
    return next((pattern for pattern in patterns if paths.str.contains(pattern).mean() > 0.5), None)


def with_classes(source: Source, settings: OwnImages, where: Path) -> Source:
    labels, found = source.cases["label"], sorted(set(source.cases["label"]), key=natural)
    require_one_spelling(found, where)
    if settings.positive is not None:
        if settings.classes:
            raise UserError(f"{where}: give `positive` or `classes`, not both; of two `classes`, the last is positive")
        if (picked := one_finding(labels, settings.positive)) is not None:
            labels = picked
        elif len(found) > 2:
            positive = class_named(settings.positive, found, where)
            labels = labels.where(labels == positive, f"not {positive}")
            rest = [name for name in found if name != positive]
            source.remarks.append(
                f"The class 'not {positive}' is {', '.join(rest[:20])}{', ...' if rest[20:] else ''}."
            )
    elif is_multi_label(found):
        text = "The labels are lists of findings, and each list counts as a class."
        text += f" {option('positive')} picks one finding."
        if len(found) > MAX_CLASSES:
            raise UserError(f"{where} has {len(found):,} classes. {text}")
        source.remarks.append(text)
    elif has_uncertain(found) and not settings.classes:
        source.remarks.append("The label -1 counts as a class. If it means uncertain, set `uncertain_labels`.")
    source.cases = source.cases.assign(label=labels)
    source.classes = classes = sorted(set(labels), key=natural)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(f"{where} has {len(classes):,} classes ({', '.join(classes[:5])}); 2 to {MAX_CLASSES} work")
    if not settings.classes and (sides := two_sides(classes, settings.positive, where, option("positive"))):
        classes.sort(key=lambda name: sides[fold(name)])  # the positive one is last
    return source
