"""The classes, subjects and attributes of a user's own images, from table cells, DICOM tags or paths."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import FOR_TRIALS
from fairtrial.cohorts.decoding import each
from fairtrial.cohorts.settings import OwnImages
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.config.settings import suggest
from fairtrial.tables.meaning import (
    RUINED_IDS,
    doubtful_groups,
    findings,
    has_uncertain,
    is_multi_label,
    is_ruined_id,
    measurements,
    one_finding,
)
from fairtrial.tables.names import MAX_LEVELS, NEGATIVE, NUMERIC, POSITIVE, UNKNOWN_IDS, fold, natural
from fairtrial.tables.reading import bad_cells

MAX_CLASSES = 100
MAX_GROUPS = 200
NO_SUBJECTS = "There are no subject ids. If a patient has several images, splits leak and intervals are too narrow."


def unified(cells: pd.Series) -> pd.Series:
    """Each name in its commonest spelling, and each whole number in its shortest."""
    spelling = {fold(name): name for name, _ in sorted(cells.value_counts().items(), key=lambda item: item[::-1])}
    return cells.map(
        {name: key if (key := fold(name)).lstrip("-").isdigit() else spelling[key] for name in cells.unique()}
    )


def subjects(cells: pd.Series, cases: pd.Series, source: Source, where: Path) -> pd.Series:
    if (ruined := cells.map(is_ruined_id)).any():
        source.problems.append(str(bad_cells(where, cells, ruined.to_numpy(), RUINED_IDS)))
    # Spellings that differ only in case are one patient: to split them could leak, to join them cannot.
    folded = cells.map(fold)
    if (absent := folded.isin(UNKNOWN_IDS)).any():
        source.remarks.append(f"{absent.sum():,} rows have no subject, and count as their own.")
    return cells.groupby(folded).transform("first").mask(absent, cases)


def attribute(name: str, cells: pd.Series, settings: OwnImages, source: Source, where: Path) -> pd.Series:
    """Numbers if it has bins, and otherwise groups."""
    try:
        if name in settings.bins:
            values, remark = measurements(cells, where, settings.bins[name])
        else:
            values = _groups(cells, where)
            remark = doubtful_groups(sorted(values.unique()))
    except UserError as error:
        source.problems.append(str(error))
        return pd.Series(float("nan") if name in settings.bins else "", cells.index)
    source.remarks += [f"In {name}, {remark}."] if remark else []
    return values


def _groups(cells: pd.Series, path: Path) -> pd.Series:
    groups = unified(cells).mask(cells.map(fold) == "unknown", "")
    names = set(groups) - {""}
    measured = sum(bool(re.fullmatch(NUMERIC, name)) for name in names) > max(MAX_LEVELS, len(names) / 2)
    if len(names) > MAX_GROUPS or (measured and cells.name != "site"):
        raise UserError(f"{path}: column '{cells.name}' has {len(names):,} values. If it is a number, give it `bins`")
    return groups


def add_from_files(source: Source, settings: OwnImages, where: Path, *, has_subjects: bool) -> None:
    """What the files' DICOM tags and paths say."""
    cases = source.cases = source.cases.copy()
    tags = read_tags(cases["file"], [*settings.dicom_tags.values(), *filter(None, [settings.subject_tag])])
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


def read_tags(files: pd.Series, keywords: list[str]) -> pd.DataFrame:
    if not (keywords := list(dict.fromkeys(keywords))):
        return pd.DataFrame(index=files.index)
    from pydicom.datadict import keyword_dict  # slow to import

    from fairtrial.cohorts.images import dicom

    if unknown := [keyword for keyword in keywords if keyword not in keyword_dict]:
        raise UserError(f"DICOM has no keyword '{unknown[0]}' ({suggest(unknown[0], keyword_dict, listing=False)})")
    tags = pd.DataFrame(each("tags", lambda file: dicom.tags(file, keywords), files.tolist()), files.index, keywords)
    if empty := [keyword for keyword in keywords if (tags[keyword] == "").all()]:
        raise UserError(f"no image is a DICOM file with a value for {empty[0]}")
    return tags


def with_classes(source: Source, settings: OwnImages, where: Path) -> Source:
    labels, found = source.cases["label"], sorted(set(source.cases["label"]), key=natural)
    if settings.positive is not None and not settings.classes:
        if (picked := one_finding(labels, settings.positive)) is not None:
            labels = picked
        elif len(found) > 2:
            labels = _against_the_rest(labels, found, settings.positive, source, where)
    elif is_multi_label(found):
        text = "The labels are lists of findings, and each list counts as a class. `positive` picks one finding."
        if len(found) > MAX_CLASSES:
            raise UserError(f"{where} has {len(found):,} classes. {text}")
        source.remarks.append(text)
    elif has_uncertain(found) and not settings.classes:
        source.remarks.append("The label -1 counts as a class. If it means uncertain, set `uncertain_labels`.")
    source.cases = source.cases.assign(label=labels)
    source.classes = _ordered(labels, settings, where)
    return source


def _against_the_rest(labels: pd.Series, found: list[str], wanted: str, source: Source, where: Path) -> pd.Series:
    if not (positive := next((name for name in found if fold(name) == fold(wanted)), None)):
        known = list(dict.fromkeys(name for label in found for name in findings(label)))[:MAX_CLASSES]
        raise UserError(f"{where}: no class '{wanted}' ({suggest(wanted, known)})")
    _require_one_spelling(found, where)
    others = [name for name in found if name != positive]
    source.remarks.append(f"The class 'not {positive}' is {', '.join(others[:20])}{', ...' if others[20:] else ''}.")
    return labels.where(labels == positive, f"not {positive}")


def _require_one_spelling(classes: list[str], where: Path) -> None:
    folded = set(map(fold, classes))
    if len(classes) > 2 and folded <= NEGATIVE | POSITIVE and not folded <= {"-1", "0", "1"}:
        raise UserError(f"{where}: the classes {', '.join(classes)} spell yes and no in several ways; use one pair")


def _ordered(labels: Iterable[str], settings: OwnImages, where: Path) -> list[str]:
    """The classes in natural order. Of two, the positive one is last."""
    classes = sorted(set(labels), key=natural)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(f"{where} has {len(classes):,} classes ({', '.join(classes[:5])}); 2 to {MAX_CLASSES} work")
    if settings.positive is not None and settings.classes:
        raise UserError(f"{where}: give `positive` or `classes`, not both; of two `classes`, the last is positive")
    _require_one_spelling(classes, where)
    folded = set(map(fold, classes))
    if len(classes) > 2 or settings.classes:
        return classes
    if settings.positive is None:
        if not (folded & NEGATIVE and folded & POSITIVE):
            raise UserError(f"{where}: which of {' and '.join(classes)} is the finding? Set the cohort's `positive`")
        return sorted(classes, key=lambda name: fold(name) in POSITIVE)
    if fold(settings.positive) not in folded:
        raise UserError(f"{where}: no class '{settings.positive}' ({suggest(settings.positive, classes)})")
    return sorted(classes, key=lambda name: fold(name) == fold(str(settings.positive)))
