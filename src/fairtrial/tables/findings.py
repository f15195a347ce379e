"""Labels of several findings for each case: a column of lists, a column for each finding, or a row for each.

Each reader gives a column for each finding, which holds 1, 0, or NaN where the label is masked; and what was done.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.tables.errors import refuse
from fairtrial.tables.labels import NEGATIVE, POSITIVE, UNKNOWN_LABELS, findings
from fairtrial.tables.names import SPACE, BlankRule, UncertainRule, column_name, fold, natural

MAX_FINDINGS = 100
_NOTHING = {"no_finding", "no_findings", "nofinding", "none", "normal", "healthy", "negative", "no_abnormality"}
_UNCERTAIN = {"-1", "u", "uncertain", "maybe", "possible", "equivocal"}
_UNDER_RULE = {"positive": 1.0, "negative": 0.0}
_NAME_THE_RULE = "Say which with --blank negative or --blank skip"


def finding_key(name: str) -> str:
    """The form in which `Pleural Thickening` in a cell and `pleural_thickening` in a header are one finding."""
    return column_name(fold(name))


def lists_in(cells: Collection[str]) -> dict[str, list[str]]:
    """The names in each of a column's cells, such as `Edema|Mass` or `['D']`.

    A name such as `Nodule/Mass` stays whole unless one of its parts also occurs elsewhere.
    """
    items = {cell: _items(cell) for cell in cells}
    parts = {item: findings(item) for own in items.values() for item in own}
    spellings = {finding_key(item): own for item, own in parts.items()}
    uses = Counter(finding_key(part) for own in spellings.values() for part in own)
    names = {item: own if any(uses[finding_key(part)] > 1 for part in own) else [item] for item, own in parts.items()}
    return {cell: [name for item in own for name in names[item]] for cell, own in items.items()}


def _items(cell: str) -> list[str]:
    if bracketed := re.fullmatch(r"[\[({](.*)[\])}]", cell, re.DOTALL):
        cell = bracketed[1].strip()
        if cell.startswith(("'", '"')):
            return [name.strip() for _, name in re.findall(r"""(['"])(.+?)\1""", cell)]
    return [name for part in re.split(r"[|;,\uff0c\uff1b\n]", cell) if (name := part.strip(SPACE))]


def from_lists(
    cells: pd.Series,
    where: str | Path,
    picked: Sequence[str] = (),
    blank: BlankRule = "error",
    uncertain: UncertainRule = "class",
) -> tuple[pd.DataFrame, list[str]]:
    """Of a text column of lists. `No Finding` and `[]` list nothing, and `Edema?` is uncertain.

    Without `picked` there is a column for every name, however rare. A rare one may be a note on one patient.
    """
    codes, distinct = pd.factorize(cells)
    lists = lists_in([cell for cell in distinct if fold(cell) not in UNKNOWN_LABELS])
    if lists and all(len(own) > 2 and set(map(fold, own)) <= {"0", "1"} for own in lists.values()):
        raise UserError(f"{where}: column '{cells.name}' lists 0s and 1s, and no names. Give each finding a column")
    counts = dict(zip(distinct, np.bincount(codes), strict=True))
    names = _chosen(lists, counts, picked, where)
    place = {finding_key(name): index for index, name in enumerate(names)}

    labels, doubtful = np.zeros((len(distinct), len(names)), np.float32), 0
    for row, cell in enumerate(distinct):
        for name in sorted(lists.get(cell, ()), key=lambda name: "?" not in name):  # a certain mention comes last
            if (column := place.get(finding_key(name.strip("? ")))) is not None:
                labels[row, column] = _UNDER_RULE.get(uncertain, np.nan) if "?" in name else 1
                doubtful += counts[cell] * ("?" in name)
    has_word_for_nothing = any(set(map(finding_key, own)) <= _NOTHING for own in lists.values())
    if blank not in ("negative", "skip") and not has_word_for_nothing:
        refuse(cells == "", cells, where, "has blanks, which could mean no finding or unknown", _NAME_THE_RULE)
    masked = np.array([cell not in lists and not (cell == "" and blank == "negative") for cell in distinct], bool)
    labels[masked] = np.nan
    remarks = _counted(counts.get("", 0) * (blank == "negative"), "blank", "negative")
    remarks += _counted(masked[codes].sum(), "unknown", "skip") + _counted(doubtful, "uncertain", uncertain)
    return pd.DataFrame(labels[codes], cells.index, names), remarks


def _chosen(lists: dict[str, list[str]], counts: dict[str, int], picked: Sequence[str], where: str | Path) -> list[str]:
    """The findings, each in its commonest spelling."""
    mentions: Counter[str] = Counter()
    for cell, own in lists.items():
        mentions.update({name.strip("? "): counts[cell] for name in own})
    usual = {finding_key(name): name for name, _ in reversed(mentions.most_common())}
    for name in picked:
        if finding_key(name) not in usual:
            raise UserError(f"{where}: no finding '{name}' ({suggest(name, list(usual.values())[:MAX_FINDINGS])})")
    if picked:
        return list(dict.fromkeys(usual[finding_key(name)] for name in picked))
    names = [name for key, name in usual.items() if key not in _NOTHING and fold(name) not in UNKNOWN_LABELS]
    if len(names) > 10 * MAX_FINDINGS:
        raise UserError(f"{where}: the labels name {len(names):,} findings. Pick up to {MAX_FINDINGS} with --positive")
    return sorted(names, key=natural)


def from_columns(
    table: pd.DataFrame, where: str | Path, blank: BlankRule = "error", uncertain: UncertainRule = "class"
) -> tuple[pd.DataFrame, list[str]]:
    """Of a text column for each finding, with 1 or 0, or yes or no. Without a rule, the rest is masked."""
    folded = table.apply(lambda cells: cells.map({cell: fold(cell) for cell in cells.unique()}))
    present, absent = folded.isin(POSITIVE), folded.isin(NEGATIVE - {"-1"})
    doubtful, empty, unknown = folded.isin(_UNCERTAIN), folded == "", folded.isin(UNKNOWN_LABELS)
    if uncertain == "class" and (present | (folded == "-1")).all(axis=None):  # -1 and 1 are then no and yes
        absent, doubtful = doubtful, absent
    for column in table:
        stray = ~(present | absent | doubtful | unknown)[column]
        refuse(stray, table[column], where, "must say whether the finding is there, as 1 and 0 or yes and no do")
    if blank not in ("negative", "skip") and empty.any(axis=None) and not absent.any(axis=None):
        raise UserError(f"{where}: no label is 0, so the blanks could mean no finding or unknown. {_NAME_THE_RULE}")
    negative = empty & (blank == "negative")
    labels = np.select([present, absent | negative, doubtful], [1, 0, _UNDER_RULE.get(uncertain, np.nan)], np.nan)
    remarks = _counted(negative.to_numpy().sum(), "blank", "negative")
    remarks += _counted((unknown & ~negative).to_numpy().sum(), "blank or unknown", "skip")
    remarks += _counted(doubtful.to_numpy().sum(), "uncertain", uncertain)
    return pd.DataFrame(labels.astype(np.float32), table.index, table.columns), remarks


def one_row_each(table: pd.DataFrame, case: str, label: str) -> pd.DataFrame:
    """A text table with a row for each finding that a case has, as one with a column of lists.

    Columns that differ between a case's rows, such as a box's corners, describe findings and are dropped.
    """
    if not table[case].duplicated().any():
        return table
    by_case = table.groupby(case, sort=False)
    lists = by_case[label].agg(lambda cells: "|".join(dict.fromkeys(item for cell in cells for item in _items(cell))))
    lists = lists.mask(lists == "", by_case[label].first())
    varying = [column for column in table if column not in (case, label) and by_case[column].nunique().max() > 1]
    first = table.drop(columns=varying).drop_duplicates(case)
    return first.assign(**{label: first[case].map(lists)})


def _counted(count: int, kind: str, rule: str) -> list[str]:
    return [f"{count:,} {kind} labels {f'count as {rule}' if rule in _UNDER_RULE else 'are masked'}."] if count else []
