"""The data card's counts, and what in them should worry a user."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fairtrial.cohorts.cohort import COPY_OF, HEIGHT, SPLITS, WIDTH, Cohort
from fairtrial.evaluation.statistics.auc import auc
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS

MAX_CLASSES = 12  # that get a column
SHORTCUT_AUC = 0.6
COMMON = 0.1  # a share of the cases


def unit_on_pages(cohort: Cohort) -> str:
    """One of `units.PLURALS`."""
    if cohort.card["synthetic"]:
        return "phantom"
    return cohort.item if cohort.unit == "image" else cohort.unit


def class_names(cohort: Cohort) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(cohort.cases["label"], cohort.classes))


def counts(cohort: Cohort) -> pd.DataFrame:
    """Cases by split, for all, each class and each group, with the test subjects and each class's cases."""
    cases = cohort.cases
    columns = {"all": pd.Series("", cases.index), "class": class_names(cohort)}
    for name in cohort.attributes:
        numeric = pd.api.types.is_numeric_dtype(cases[name])
        columns[name] = cases[name].isna().map({False: "known", True: ""}) if numeric else cases[name]
    rows = []
    for name, column in columns.items():
        for group, own in cases.groupby(column, observed=False):
            sizes = [int((own["split"] == split).sum()) for split in SPLITS]
            label = group or ("" if name == "all" else "unknown")
            classes = np.bincount(own["label"], minlength=len(cohort.classes))[:MAX_CLASSES]
            rows.append([name, label, *sizes, own.loc[own["split"] == "test", "subject"].nunique(), *classes])
    header = ["column", "value", *(f"{split} cases" for split in SPLITS), "test subjects"]
    table = pd.DataFrame(rows, columns=[*header, *(f"class {name}" for name in cohort.classes[:MAX_CLASSES])])
    return table.drop(columns=["train cases", "val cases"]) if (cases["split"] == "test").all() else table


def shortcuts(cohort: Cohort) -> list[str]:
    """What alone predicts the label. A model can then score well by reading that from the image."""
    cases, found = cohort.cases, []
    columns = {name: cases[name] for name in cohort.attributes}
    if WIDTH in cases:
        columns["the image's size"] = cases[WIDTH] * cases[HEIGHT]
        columns["the image's shape"] = (cases[WIDTH] / cases[HEIGHT]).round(2)
    for name, values in columns.items():
        groups, labels = _group_codes(values), cases["label"].to_numpy()
        cells = np.zeros((groups.max() + 1, len(cohort.classes)))
        np.add.at(cells, (groups, labels), 1)
        area = auc(labels, (cells / cells.sum(axis=1, keepdims=True))[groups])
        # Many small groups predict anything, by chance. A subject counts once in the test.
        cells = cells[:, cells.any(axis=0)] * cases["subject"].nunique() / len(labels)
        if area >= SHORTCUT_AUC and independence_p(cells) < 0.001:
            found.append(f"Possible shortcut: {name} alone predicts the label, with an AUC of {area:.2f}.")
    return found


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


def concerns(cohort: Cohort) -> list[str]:
    """With folds, every case of `cohort` must be a test case."""
    cases, found = cohort.cases.assign(label=class_names(cohort)), []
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
    found += shortcuts(cohort)
    trained = set(cases.loc[cases["split"] == "train", "label"])  # none if there are folds
    if trained and (absent := [name for name in cohort.classes if name not in trained]):
        found.append(f"No training case has the class {', '.join(absent)}.")
    test = cases[cases["split"] == "test"]
    for name in (name for name in cohort.attributes if not pd.api.types.is_numeric_dtype(cases[name])):
        groups = pd.Categorical(test[name].where(test[name] != ""), sorted(set(cases[name]) - {""}))
        sizes = test.groupby([groups, "label"], observed=False)["subject"].nunique()
        if small := [f"{group} with {label} ({size})" for (group, label), size in sizes[sizes < MIN_SUBJECTS].items()]:
            more = f" and {len(small) - 8} more" if len(small) > 8 else ""
            found.append(f"Too few test subjects to judge by {name}: {', '.join(small[:8])}{more}.")
    return found
