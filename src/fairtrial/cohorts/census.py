"""The data card's counts, and what in them should worry a user."""

import pandas as pd

from fairtrial.cohorts.cohort import SPLITS, Cohort

MIN_SUBJECTS = 10  # in a group's test cases of one class; `judge` gives no verdict on fewer


def class_names(cohort: Cohort) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(cohort.cases["label"], cohort.classes))


def counts(cohort: Cohort) -> pd.DataFrame:
    """Cases by split, for all, each class and each group, and the test subjects behind them."""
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
            rows.append([name, label, *sizes, own.loc[own["split"] == "test", "subject"].nunique()])
    return pd.DataFrame(rows, columns=["column", "value", *(f"{split} cases" for split in SPLITS), "test subjects"])


def concerns(cohort: Cohort) -> list[str]:
    cases, found = cohort.cases.assign(label=class_names(cohort)), []
    copies = cases[cases["image_hash"].duplicated(keep=False)].groupby("image_hash")
    if len(copies):
        splits, labels = ((copies[name].nunique() > 1).sum() for name in ("split", "label"))
        found.append(
            f"Duplicates: {len(copies):,} images occur more than once; {splits:,} of them in more than one split, "
            f"and {labels:,} with different labels."
        )
    if absent := [name for name in cohort.classes if name not in set(cases.loc[cases["split"] == "train", "label"])]:
        found.append(f"No training case has the class {', '.join(absent)}.")
    test = cases[cases["split"] == "test"]
    for name in (name for name in cohort.attributes if not pd.api.types.is_numeric_dtype(cases[name])):
        groups = pd.Categorical(test[name].where(test[name] != ""), sorted(set(cases[name]) - {""}))
        sizes = test.groupby([groups, "label"], observed=False)["subject"].nunique()
        if small := [f"{group} with {label} ({size})" for (group, label), size in sizes[sizes < MIN_SUBJECTS].items()]:
            more = f" and {len(small) - 8} more" if len(small) > 8 else ""
            found.append(f"Too few test subjects to judge by {name}: {', '.join(small[:8])}{more}.")
    return found
