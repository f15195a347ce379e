"""Induce a shortcut: make an attribute tell the class, in the cases that a run learns from."""

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.storage.digests import digest
from fairtrial.tables.names import bin_in_words, fold
from fairtrial.training.settings import Shortcut
from fairtrial.trials.rows import Rows


def with_shortcut(cohort: Cohort, rows: Rows, shortcut: Shortcut) -> Rows:
    """Whole subjects go, as few as possible, in an order that no seed changes. Those of unknown group go too."""
    values = cohort.cases[shortcut.attribute]
    group = _named(bin_in_words(shortcut.group), sorted(set(values) - {""}), f"{shortcut.attribute} has no group")
    classes = [_named(name, cohort.classes, "there is no class") for name in shortcut.classes] or cohort.classes[-1:]
    inside = (cohort.marks()[classes] == 1).any(axis=1)
    cases = pd.DataFrame({"subject": cohort.cases["subject"], "inside": inside, "agrees": inside == (values == group)})
    known = (values != "").groupby(cases["subject"]).transform("all").to_numpy()
    train, val = (_thinned(cases.iloc[own[known[own]]], shortcut.strength) for own in (rows.train, rows.val))
    return Rows(train, val, rows.test)


def _named(name: str, known: list[str], lack: str) -> str:
    for candidate in known:
        if fold(name) == fold(bin_in_words(candidate)):
            return candidate
    raise UserError(f"shortcut: {lack} '{name}' ({suggest(name, known)})")


def _thinned(cases: pd.DataFrame, strength: float) -> np.ndarray:
    # A subject with cases on both sides, such as one ill eye, counts on the side of the chosen classes.
    subjects = cases.sort_values("inside", ascending=False, kind="stable").drop_duplicates("subject")
    subjects = subjects.sort_values("subject", key=lambda names: names.map(lambda name: digest("shortcut", name)))
    kept: list[str] = []
    for side in (True, False):
        own = subjects[subjects["inside"] == side]
        agreeing, others = own["subject"][own["agrees"]].tolist(), own["subject"][~own["agrees"]].tolist()
        if not agreeing or (not others and strength < 1):
            raise UserError("shortcut: the training and the validation cases each need both sides in both classes")
        total = (
            len(agreeing) / strength if strength == 1 else min(len(agreeing) / strength, len(others) / (1 - strength))
        )
        kept += agreeing[: round(total * strength)] + others[: round(total * (1 - strength))]
    return cases.index[cases["subject"].isin(kept)].to_numpy()
