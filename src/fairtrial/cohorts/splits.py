"""Splits and caps that never cut a subject."""

from itertools import combinations

import numpy as np
import pandas as pd

from fairtrial.cohorts import findings
from fairtrial.cohorts.cohort import LEAKAGE, SPLITS
from fairtrial.cohorts.stratification import share_out, strata_of
from fairtrial.config.remarks import Remark
from fairtrial.storage.digests import digest


def shuffled(subjects: pd.Series | pd.Index, *seed: object) -> list[str]:
    """Distinct subjects in a seeded order, which neither row order nor added subjects disturb."""
    return sorted(set(subjects), key=lambda subject: digest(*seed, subject))


def hold_out(cases: pd.DataFrame, shares: dict[str, float], seed: int) -> pd.Series:
    """A split for each case: `shares` of each class's or finding's subjects, and `train` for the rest."""
    if any(isinstance(label, tuple) for label in cases["label"].head(1)):
        return _hold_out_findings(cases, shares, seed)
    # A subject with several labels is stratified by its rarest.
    rarity = cases["label"].map(cases["label"].value_counts())
    strata = cases.assign(rarity=rarity).sort_values(["rarity", "label"]).groupby("subject")["label"].first()
    split: dict[str, str] = {}
    for _, members in strata.groupby(strata):
        order = shuffled(members.index, "split", seed)
        ends = np.rint(np.cumsum(list(shares.values())) * len(order)).astype(int)
        for name, part in zip([*shares, "train"], np.split(np.array(order), ends), strict=True):
            split |= dict.fromkeys(part.tolist(), name)
    return cases["subject"].map(split)


def _hold_out_findings(cases: pd.DataFrame, shares: dict[str, float], seed: int) -> pd.Series:
    subjects = pd.Index(shuffled(cases["subject"], "split", seed)).get_indexer(cases["subject"])
    strata = strata_of(subjects, findings.as_table(cases["label"]))
    parts = share_out(strata, [*shares.values(), 1 - sum(shares.values())])
    return pd.Series(np.array([*shares, "train"])[parts[subjects]], cases.index)


def cap(cases: pd.DataFrame, limits: dict[str, int], seed: int) -> pd.DataFrame:
    """At most so many subjects in each split. A higher cap keeps all subjects of a lower one."""
    keep = pd.Series(True, cases.index)
    for split, limit in limits.items():
        inside = cases["split"] == split
        keep &= ~inside | cases["subject"].isin(shuffled(cases.loc[inside, "subject"], "cap", seed)[:limit])
    return cases[keep]


def leakage(cases: pd.DataFrame, what: str = "an image") -> list[Remark]:
    """A sentence for each pair of splits that shares subjects."""
    found = []
    for first, second in combinations(SPLITS, 2):
        later = cases.loc[cases["split"] == second, "subject"]
        shared = int(later.isin(cases.loc[cases["split"] == first, "subject"]).sum())
        if shared:
            text = f"Leakage: {shared:,} of {len(later):,} {second} cases share a subject or {what} with {first}."
            found.append(Remark(LEAKAGE, text))
    return found
