"""What a table's ids mean: which are one, which are unknown, and which a spreadsheet has ruined."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from fairtrial.tables.errors import refuse
from fairtrial.tables.names import PERHAPS_MISSING, fold

Unit = Literal["patient", "lesion", "study", "image"]  # what a subject is; an image, where there is no id

_ID = r"(id|ids|uid|no|nr|num|number|code|key|identifier|hash)"
_PERSON = r"(anon|anonymi[sz]ed|deid)?(patient|pat|pt|subject|subj|person|participant|individual|volunteer|donor)s?"
# Headers without their spaces and marks, the best first, each with the fewest different values that make it an id:
# a column `lesion` or `study` with a few holds kinds of lesion, or the sources of the data.
_ID_COLUMNS: tuple[tuple[Unit, str, int], ...] = (
    ("patient", rf"{_PERSON}{_ID}|p(t)?id|mrn|mrn{_ID}|(medicalrecord|nhs){_ID}|empi(anon)?", 2),
    ("patient", rf"{_PERSON}(name)?", 3),
    ("lesion", rf"(lesion|nodule)s?{_ID}", 2),
    ("lesion", r"lesions?", 20),
    ("study", rf"(study|studyinstance|exam|accession|series|seriesinstance|slide|case){_ID}|study|accession", 10),
)
_BEFORE_SIDE = r"[^/\\]*\d(?=[ _-]?(?:left|right|l|r|od|os)(?:\.|$))"
UNKNOWN_IDS = {"", "unknown", "anonymous", "anonymized", "anonymised", *PERHAPS_MISSING} - {"u"}
ROUNDED = "holds ids that a spreadsheet has rounded, so patients would be merged. Export that column as text"


def is_rounded(cell: str) -> bool:
    """A spreadsheet writes a long number as 1.23E+15, and so gives many patients one id."""
    return bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]\d+", cell))


def id_key(cell: str) -> str:
    """The form in which `007`, `7` and `7.0` are one id, as are `1,007` and `1007`."""
    key = fold(cell)
    if re.fullmatch(r"\d{1,3}([, ]\d{3})+", key):
        key = re.sub(r"\D", "", key)
    return re.sub(r"^0+(?=\d+$)", "", key)


def subjects_of(ids: Iterable[str]) -> dict[str, str]:
    """Each id's subject, in its first spelling, or "" if the id means unknown.

    `P1` and `p1` are one patient, as are `007` and `7`: to part them could leak, and to join them cannot.
    """
    first = dict.fromkeys(UNKNOWN_IDS, "")
    return {name: first.setdefault(id_key(name), name) for name in ids}


def id_columns(table: pd.DataFrame) -> list[tuple[str, Unit]]:
    """The columns that are named like an id of subjects, the best first: a patient outranks a lesion or a study."""
    found = []
    for unit, pattern, fewest in _ID_COLUMNS:
        for name in (name for name in table.columns if re.fullmatch(pattern, _bare(name))):
            if len({id_key(str(cell)) for cell in table[name].dropna().unique()} - UNKNOWN_IDS) >= fewest:
                found.append((name, unit))
    return found


def unit_of(column: str) -> Unit:
    """Of a column that a user names as the subject."""
    return next((unit for unit, pattern, _ in _ID_COLUMNS if re.fullmatch(pattern, _bare(column))), "patient")


def pattern_in_paths(paths: pd.Series) -> str | None:
    """A regular expression for the part of these paths that names the patient, if most have one."""
    patterns = [rf"(?i){word}[ _-]?\d+" for word in ("patient", "person", "subject", "participant", r"(?<![a-z])pat")]
    patterns.append(r"(?<![A-Za-z])sub-[A-Za-z0-9]+")  # BIDS
    for pattern in patterns:
        if paths.str.contains(pattern).mean() > 0.5:
            return pattern
    # 10_left and 10_right are one patient's. If no two names share their start, it only numbers the images.
    starts = paths.drop_duplicates().str.extract(f"(?i)({_BEFORE_SIDE})")[0]
    return f"(?i){_BEFORE_SIDE}" if starts.notna().mean() > 0.5 and starts.dropna().duplicated().any() else None


def _bare(header: object) -> str:
    return re.sub(r"[\W_]", "", str(header).lower())


def unique(table: pd.DataFrame, key: str, path: str | Path) -> pd.DataFrame:
    """`table` without repeated rows. One id with two different rows is an error."""
    table = table.drop_duplicates()
    refuse(table[key] == "", table[key], path, "is empty")
    refuse(table[key].duplicated(keep=False), table[key], path, "repeats with other values")
    return table
