"""The labels of findings. A case's label is a tuple with 1, 0 or UNKNOWN for each finding."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairtrial.cohorts.options import option
from fairtrial.config.errors import UserError, counted
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.labels import COMMON, MAX_CLASSES

UNKNOWN = -1
NAMED = 20
LEFT_OUT = "findings left out"  # the kind of a remark that a page shows on its first screen


def as_labels(table: np.ndarray, index: pd.Index) -> pd.Series:
    """From (cases, findings)."""
    return pd.Series(list(map(tuple, table.astype(int).tolist())), index, object)


def as_table(labels: pd.Series) -> np.ndarray:
    return np.array(labels.tolist(), np.int64)


def in_words(labels: pd.Series, names: Sequence[str]) -> pd.Series:
    """Such as `Edema, Mass unknown`."""

    def words(label: tuple[int, ...]) -> str:
        said = [name if one == 1 else f"{name} unknown" for name, one in zip(names, label, strict=True) if one]
        return ", ".join(said) or "no finding"

    return labels.map(words)


def subjects_with(marks: np.ndarray, subjects: pd.Series) -> np.ndarray:
    """For each column of (cases, columns), how many subjects have a marked case."""
    return pd.DataFrame(marks).groupby(subjects.to_numpy()).any().sum().to_numpy()


def without_rare(cases: pd.DataFrame, names: list[str], least: int, remarks: Remarks) -> tuple[pd.DataFrame, list[str]]:
    """Keep the findings that `least` subjects have, and that as many lack."""
    table = as_table(cases["label"])
    having, lacking = (subjects_with(table == side, cases["subject"]) for side in (1, 0))
    kept = np.minimum(having, lacking) >= least
    rule = f"A finding needs {counted(least, 'subject')} with it and as many without"
    if not kept.any():
        commonest = f"the commonest is in {counted(having.max(), 'subject')}"
        raise UserError(f"every finding is too rare: {commonest}. {rule} ({option('min_subjects')}).")
    if kept.sum() > MAX_CLASSES:
        raise UserError(
            f"there are {kept.sum():,} findings, and up to {MAX_CLASSES} work: {option('positive')} picks some"
        )
    rare = [place for place in np.argsort(-having, kind="stable") if not kept[place]]
    # What very few subjects have may be a note on one patient.
    public = [place for place in rare if having[place] >= COMMON][:NAMED]
    local = [place for place in rare if place not in public]
    if rare:
        listed = [f"{names[place]} ({having[place]:,} with, {lacking[place]:,} without)" for place in public]
        listed += [counted(len(local), "rarer finding" if public else "finding")] if local else []
        remarks.append(Remark(LEFT_OUT, f"Findings left out: {', '.join(listed)}. {rule}."))
    if local:
        listed = [f"'{names[place]}'" for place in local[:NAMED]] + (["..."] if local[NAMED:] else [])
        remarks.append(Remark.local(f"The rarest findings are {', '.join(listed)}."))
    return _only(cases, names, kept)


def without_one_sided(cases: pd.DataFrame, names: list[str], remarks: Remarks) -> tuple[pd.DataFrame, list[str]]:
    """Keep the findings to which each part of a given split has a yes and a no."""
    table = as_table(cases["label"])
    parts = [table[cases["split"] == split] for split in cases["split"].unique()]
    kept = np.all([(part == side).any(axis=0) for part in parts for side in (1, 0)], axis=0)
    why = "the training, validation or test cases are all with or all without"
    if not kept.any():
        raise UserError(f"no finding can be learnt, as {why} each")
    if lost := [name for name, keep in zip(names, kept, strict=True) if not keep]:
        remarks.append(Remark(LEFT_OUT, f"Left out, as {why} it: {', '.join(lost)}."))
    return _only(cases, names, kept)


def _only(cases: pd.DataFrame, names: list[str], kept: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    labels = as_labels(as_table(cases["label"])[:, kept], cases.index)
    return cases.assign(label=labels), [name for name, keep in zip(names, kept, strict=True) if keep]
