"""Subjects who are set aside for pilots. With folds every other case is a test case, so no design may rest on those."""

import pandas as pd

from fairtrial.cohorts import splits
from fairtrial.cohorts.cohort import SUBSET
from fairtrial.cohorts.settings import Pilot
from fairtrial.config.remarks import Exclusion, Remark, Remarks
from fairtrial.storage.digests import digest

VALIDATION = 0.2  # of a pilot's subjects


def set_aside(cases: pd.DataFrame, pilot: Pilot | None, remarks: Remarks) -> pd.DataFrame:
    """Their cases. A subject's id alone decides, so all cohorts of a data set agree, whatever their seeds or labels."""
    if pilot is None:
        return cases.iloc[:0]
    places = cases["subject"].map(lambda subject: int(digest("pilot", subject)[:8], 16) / 16**8)  # from 0 to 1
    found = cases[places < pilot.share]
    counts = f"{len(found):,} of {len(cases):,} cases are set aside for pilots"
    if pilot.run:
        remarks.append(Remark(SUBSET, f"Pilot: {counts}, and only those are tested."))
    else:
        remarks.append(Exclusion.of(len(found), "set aside for pilots", f"{counts}."))
    return found


def tested_on(set_aside: pd.DataFrame, others: pd.DataFrame, seed: int, remarks: Remarks) -> pd.DataFrame:
    """A pilot learns from as many cases as a trial, and scores none of the trial's."""
    remarks.append(Exclusion.of((others["split"] != "train").sum(), "kept back for the trial itself"))
    held_out = splits.hold_out(set_aside, {"val": VALIDATION}, seed).replace("train", "test")
    return pd.concat([others[others["split"] == "train"], set_aside.assign(split=held_out)])
