"""The data card's counts, and what in them should worry a user."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fairtrial.cohorts.cohort import COPY_OF, HEIGHT, SPLITS, WIDTH, Cohort
from fairtrial.evaluation.statistics.auc import auc
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.reporting.names import Names

KEYS = Names()
MAX_CLASSES = 16  # that get a column
SHORTCUT_AUC = 0.6
COMMON = 0.1  # a share of the cases


def unit_on_pages(cohort: Cohort) -> str:
    """One of `units.PLURALS`."""
    if cohort.card["synthetic"]:
        return "phantom"
    return cohort.item if cohort.unit == "image" else cohort.unit


def class_names(cohort: Cohort) -> pd.Series:
    """Each case's class, where it has just one."""
    return pd.Series(pd.Categorical.from_codes(cohort.cases["label"], cohort.classes))


def class_word(cohort: Cohort) -> str:
    return {"classes": "class", "grades": "grade", "findings": "finding"}[cohort.task]


def counts(cohort: Cohort, names: Names = KEYS) -> pd.DataFrame:
    """Cases by split, for all, each class and each group, with the test subjects and each class's cases."""
    cases, marks, word = cohort.cases, cohort.marks().rename(columns=names.finding), class_word(cohort)
    members = [("all", "", pd.Series(True, cases.index))]
    members += [(word, name, marks[name] == 1) for name in marks]
    members += [(word, f"{name} unknown", marks[name] < 0) for name in marks if (marks[name] < 0).any()]
    members += [("cut", names.finding(f">={cut}"), cases["label"] >= cohort.classes.index(cut)) for cut in cohort.cuts]
    for name in cohort.attributes:
        numeric = pd.api.types.is_numeric_dtype(cases[name])
        column = cases[name].isna().map({False: "known", True: ""}) if numeric else cases[name]
        for group in sorted(set(column)):
            members.append((names.column(name), names.group(name, group or "unknown"), column == group))
    rows, has = [], (marks == 1).iloc[:, :MAX_CLASSES]
    for name, label, inside in members:
        own = cases.loc[inside, ["split", "subject"]]
        sizes = [int((own["split"] == split).sum()) for split in SPLITS]
        rows.append([name, label, *sizes, own.loc[own["split"] == "test", "subject"].nunique(), *has[inside].sum()])
    header = ["column", "value", *(f"{split} cases" for split in SPLITS), "test subjects"]
    table = pd.DataFrame(rows, columns=[*header, *(f"{word} {name}" for name in has)])
    return table.drop(columns=["train cases", "val cases"]) if (cases["split"] == "test").all() else table


def shortcuts(cohort: Cohort, names: Names = KEYS) -> list[str]:
    """What alone predicts the label. A model can then score well by reading that from the image."""
    cases, found = cohort.cases, []
    columns = {names.column(name): cases[name] for name in cohort.attributes}
    if WIDTH in cases:
        columns["the image's size"] = cases[WIDTH] * cases[HEIGHT]
        columns["the image's shape"] = (cases[WIDTH] / cases[HEIGHT]).round(2)
    marks = cohort.marks().rename(columns=names.finding)
    targets = dict(marks.items()) if cohort.task == "findings" else {"the label": cases["label"]}
    for name, values in columns.items():
        groups = _group_codes(values)
        areas = {what: _predicted_by(groups, labels.to_numpy(), cases["subject"]) for what, labels in targets.items()}
        if told := [f"{what}, with an AUC of {area:.2f}" for what, area in areas.items() if area >= SHORTCUT_AUC]:
            found.append(f"Possible shortcut: {name} alone predicts {'; '.join(told)}.")
    return found


def _predicted_by(groups: np.ndarray, labels: np.ndarray, subjects: pd.Series) -> float:
    """The AUC with which the groups predict the known labels; NaN where chance may explain it."""
    known = labels >= 0
    groups, labels = np.unique(groups[known], return_inverse=True)[1], labels[known]
    if len(np.unique(labels)) < 2:
        return np.nan
    cells = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(cells, (groups, labels), 1)
    area = auc(labels, (cells / cells.sum(axis=1, keepdims=True))[groups])
    # Many small groups predict anything, by chance. A subject counts once in the test.
    cells = cells[:, cells.any(axis=0)] * subjects[known].nunique() / len(labels)
    return area if area >= SHORTCUT_AUC and independence_p(cells) < 0.001 else np.nan


def _group_codes(values: pd.Series) -> np.ndarray:
    """Of numbers, each common one is a group, as one scanner's size is. The others are cut at their quartiles."""
    if pd.api.types.is_numeric_dtype(values):
        common = values.map(values.value_counts(normalize=True)) >= COMMON
        quartile = np.ceil(4 * values[~common].rank(pct=True)).reindex(values.index)
        return values.groupby([values.where(common), quartile], dropna=False).ngroup().to_numpy()
    return pd.factorize(values, use_na_sentinel=False)[0]


def independence_p(cells: np.ndarray) -> float:
    """Pearson's chi-squared test with Yates's correction, as in scipy.stats, which takes a second to import."""
    expected = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / cells.sum()
    df = (cells.shape[0] - 1) * (cells.shape[1] - 1)
    excess = np.maximum(np.abs(cells - expected) - (0.5 if df == 1 else 0), 0)
    return float(chdtrc(df, (excess**2 / expected).sum()))


def _copies(cases: pd.DataFrame) -> pd.Series:
    """A name that each case shares with its copies."""
    return cases[COPY_OF if COPY_OF in cases else "image_hash"]


def parted_copies(cohort: Cohort, folds: bool) -> int:
    """The images whose copies lie in several splits. Folds keep a subject whole, and may part any two."""
    return int((cohort.cases.groupby(_copies(cohort.cases))["subject" if folds else "split"].nunique() > 1).sum())


def concerns(cohort: Cohort, names: Names = KEYS) -> list[str]:
    """With folds, every case of `cohort` must be a test case."""
    cases, has, found = cohort.cases, cohort.marks().rename(columns=names.finding) == 1, []
    copies = cases[_copies(cases).duplicated(keep=False)]
    if len(copies):
        sets, folds = copies.groupby(_copies(copies)), bool((cases["split"] == "test").all())
        inputs = "vectors" if cohort.features else "images"
        parted = "may be parted by folds" if folds else "are in more than one split"
        found.append(
            f"Copies: {len(sets):,} {inputs} occur more than once, as {len(copies):,} cases; "
            f"{parted_copies(cohort, folds):,} of them {parted}, "
            f"and {(sets['label'].nunique() > 1).sum():,} have different labels."
        )
    found += shortcuts(cohort, names)
    trained = has[cases["split"] == "train"]  # none if there are folds
    if len(trained) and (absent := [name for name in trained if not trained[name].any()]):
        found.append(f"No training case has the {class_word(cohort)} {', '.join(absent)}.")
    test = cases[cases["split"] == "test"]
    for name in (name for name in cohort.attributes if not pd.api.types.is_numeric_dtype(cases[name])):
        groups = sorted(set(cases[name]) - {""})
        by_subject = has.loc[test.index].groupby([test[name], test["subject"]]).any()
        sizes = by_subject.groupby(level=0).sum().reindex(groups, fill_value=0).stack()
        few = sizes[sizes < MIN_SUBJECTS].items()
        if small := [f"{names.group(name, group)} with {label} ({size})" for (group, label), size in few]:
            more = f" and {len(small) - 8} more" if len(small) > 8 else ""
            found.append(f"Too few test subjects to judge by {names.column(name)}: {', '.join(small[:8])}{more}.")
    return found
