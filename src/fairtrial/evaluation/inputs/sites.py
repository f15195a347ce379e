"""The sites that a table's cases come from."""

import re

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.runs import RunTable
from fairtrial.tables.ids import UNKNOWN_IDS, id_key
from fairtrial.tables.names import column_name
from fairtrial.tables.numbers import header_words

_SITE = (
    r"(study|clinical|medical|source|data|acquisition|imaging|scan)?"
    r"(site|hosp(ital)?|institut(e|ion)|cent(er|re)|clinic|facility)(id|name|code|key)?"
)
# In dermatology and pathology, a site is often a part of the body.
_BODY = r"(?i).*(trunk|torso|extremit|head.?(and.?)?neck|scalp|abdomen|(?<![a-z])(face|back|chest|arm|leg|lung)\b).*"


def has_sites(table: RunTable, columns: list[str], rows: np.ndarray) -> bool:
    """Whether one of these columns plainly tells several sites apart in these rows."""
    for column in (name for name in columns if re.fullmatch(_SITE, "".join(header_words(name)))):
        names = {id_key(str(cell)) for cell in table.source.frame[column].iloc[rows].dropna().unique()} - UNKNOWN_IDS
        if len(names) > 1 and sum(bool(re.fullmatch(_BODY, name)) for name in names) < 2:
            return True
    return False


def read_clusters(table: RunTable, name: str) -> np.ndarray:
    """The cluster of each row. A subject is resampled with its cluster, so it must have exactly one."""
    source, column, tested = table.source, column_name(name), table.tested
    clusters = source.text(column).rename(id_key)
    unknown = clusters.where(lambda key: key in UNKNOWN_IDS)
    source.refuse(column, unknown & tested, "is blank or unknown, and each test case needs a cluster")
    rows = pd.DataFrame({"subject": table.subjects.codes, "cluster": clusters.codes})[tested].drop_duplicates()
    if len(moved := rows.subject[rows.subject.duplicated()].unique()):
        wrong = np.zeros(len(source), bool)
        wrong[rows.index[rows.subject == moved[0]]] = True
        advice = "Give all cases of a subject one cluster, such as the site of the first visit"
        source.refuse(column, wrong, f"puts {len(moved):,} subjects in several clusters", advice)
    if rows.cluster.nunique() < 2:
        raise UserError(f"{source.name}: column '{column}' has one cluster, which says nothing about new ones")
    return clusters.codes
