"""Which of the columns that nobody asked for may not become groups, since a group's name appears on every page."""

import re

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import Coded
from fairtrial.tables.groups import is_unknown
from fairtrial.tables.numbers import header_words

_USUAL_ATTRIBUTE = (
    r"(patient)?(sex|gender|age|race|ethnic\w*)|language|insurance|marital|tone|fitzpatrick|view\w*|laterality|side"
    r"|eye|modality|quality|type|group|stage|grade|year|country|region|(site|hospital|clinic|cent(er|re)|institution|source"
    r"|scanner|device|camera|vendor|manufacturer\w*)(id|name|code)?"
)
_NOTES = r"\w*(notes?|comments?|remarks?|text|reports?|impressions?|indication|description)"
_NAME_OR_ID = (
    r"\w*(names?|paths?)|files?|folder|url|img|initials|(patient|subject|person|case|image)(id)?|(study|exam)?id"
    r"|(\w*instance|u|g)?uid|mrn|ssn|nhs|accession|dob|birth(date|day)|date|address|e?mail|phone"
)
_FILE = r".*\.(png|jpe?g|dcm|tiff?|bmp|gif|webp|svs|npy|npz|nii|gz)"
_FULL_NAME = r"[A-Z][\w'-]+(,? |[_^,])[A-Z].*"
_MANY_DIGITS = r".*\d{4}.*"
_FEW_GROUPS = 6
_FEW_SUBJECTS = 5


def looks_like_file(cell: str) -> bool:
    return bool(re.fullmatch(_FILE, cell.lower()))


def is_personal(header: str) -> bool:
    """Whether it is that of names, ids, files or notes. `site_name` and `image_quality` are not."""
    if re.fullmatch(r"hospital_?(no|num|number)", header):  # in Britain, the patient's
        return True
    *_, before, last = "", "", *header_words(header)
    if last in ("name", "id") and _is_usual(before):
        return False
    return bool(re.fullmatch(f"{_NOTES}|{_NAME_OR_ID}", last)) and not _is_usual(last)


def without_personal_values(column: str, values: Coded, subjects: Coded, knows_patients: bool) -> tuple[Coded, str]:
    """The column with a blank for each value that few subjects share, which could name them; and a note on that."""
    known = [name for name in values.names if not is_unknown(name)]
    usual, fewest = _is_usual(column), 2 if _is_usual(column) else _FEW_SUBJECTS
    pairs = pd.unique(subjects.codes.astype(np.int64) * len(values.names) + values.codes)
    sharing = dict(zip(values.names, np.bincount(pairs % len(values.names), minlength=len(values.names)), strict=True))
    rare = {name for name in known if sharing[name] < fewest or looks_like_file(name)}
    # Without patient ids, one patient's many images pass for many subjects, so counts prove little.
    suspect = len(known) > _FEW_GROUPS and not knows_patients
    suspect |= any(re.fullmatch(f"{_FULL_NAME}|{_MANY_DIGITS}", name) for name in known)
    if (suspect and not usual) or (rare and len(known) - len(rare) < max(2, len(rare))):
        raise UserError(f"the values of column '{column}' could identify people. If they are groups, pass --group")
    note = f"{len(rare)} of its values could identify someone, and count as unknown unless --group names it"
    return values.rename(lambda name: "" if name in rare else name), note if rare else ""


def _is_usual(header: str) -> bool:
    return any(re.fullmatch(_USUAL_ATTRIBUTE, word) for word in header_words(header))
