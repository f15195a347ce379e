"""Who was left out and who was judged, as the flow diagram and the table of the cohort count them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairtrial.reporting.names import Names

if TYPE_CHECKING:
    from fairtrial.cohorts.cohort import Cohort

SPLITS = {"train": "Training", "val": "Validation", "test": "Test"}


@dataclass(frozen=True)
class Headcount:
    cases: int
    subjects: int
    unit: str
    labels: dict[str, int]  # the cases of each class or finding
    groups: dict[str, int | str] = field(default_factory=dict)  # the cases of each, or a measurement's quartiles


@dataclass(frozen=True)
class Population:
    offered: int  # cases, before any was left out
    left_out: list[tuple[int, str]]  # how many, and why
    own: dict[str, Headcount]  # all that were kept, and then each split
    external: dict[str, Headcount] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> Headcount:
        return next(iter(self.own.values()))

    @property
    def splits(self) -> dict[str, Headcount]:
        return dict(list(self.own.items())[1:])


def of_cohort(cohort: "Cohort", classes: Sequence[str], names: Names, unit: str) -> dict[str, Headcount]:
    """`classes` are its own, under their display names. With folds all are test cases, so there are no splits."""
    cases, has = cohort.cases, (cohort.marks() == 1).set_axis(list(classes), axis=1)
    parts = {"All": pd.Series(True, cases.index)}
    if cases["split"].nunique() > 1:
        parts |= {title: cases["split"] == split for split, title in SPLITS.items()}
    found = {}
    for title, inside in parts.items():
        groups: dict[str, int | str] = {}
        for attribute in cohort.attributes:
            groups |= _groups(cases[attribute], inside, attribute, names)
        labels = {name: int(count) for name, count in has[inside].sum().items()}
        found[title] = Headcount(int(inside.sum()), cases.loc[inside, "subject"].nunique(), unit, labels, groups)
    return found


def _groups(column: pd.Series, inside: pd.Series, attribute: str, names: Names) -> dict[str, int | str]:
    heading, own = names.column(attribute), column[inside]
    if not pd.api.types.is_numeric_dtype(column):
        known = sorted(set(column), key=lambda group: (not group, group))
        return {
            f"{heading}: {names.group(attribute, group or 'unknown')}": int((own == group).sum()) for group in known
        }
    low, median, high = own.quantile([0.25, 0.5, 0.75])
    quartiles = f"{median:.3g} ({low:.3g} to {high:.3g})" if own.notna().any() else ""
    unknown = {f"{heading}: unknown": int(own.isna().sum())} if column.isna().any() else {}
    return {f"{heading}, median (quartiles)": quartiles, **unknown}


def of_external(recorded: Mapping[str, Any], keys: Sequence[str], classes: Sequence[str], unit: str) -> Headcount:
    """From an entry of a trial's `external.json`. `classes` are the display names of the `keys`."""
    labels = {
        name: recorded["classes"][key] for key, name in zip(keys, classes, strict=True) if key in recorded["classes"]
    }
    return Headcount(recorded["cases"], recorded["subjects"], unit, labels)
