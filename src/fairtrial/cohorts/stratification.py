"""Share subjects out evenly where each may be in several strata, as with findings.

This is iterative stratification (Sechidis, Tsoumakas and Vlahavas 2011): the stratum with the fewest subjects left is
shared out first, as it has the fewest chances to come out even.
"""

from collections.abc import Sequence

import numpy as np


def strata_of(subjects: np.ndarray, labels: np.ndarray, groups: Sequence[np.ndarray] = ()) -> np.ndarray:
    """(subjects, strata): who has a case with each finding, without it, and in each group. All are in the last.

    `subjects` are numbered from 0, and `labels` are (cases, findings).
    """
    in_groups = [codes[:, None] == np.unique(codes) for codes in groups]
    of_cases = np.column_stack([labels == 1, labels == 0, *in_groups, np.ones(len(subjects), bool)])
    strata = np.zeros((subjects.max() + 1, of_cases.shape[1]), bool)
    np.logical_or.at(strata, subjects, of_cases)
    return strata


def share_out(strata: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Each subject's part, as an index into `shares`. The order of the rows settles all that is left to chance."""
    parts, sizes = np.full(len(strata), -1), np.array(shares)
    given = np.zeros((len(sizes), strata.shape[1]))
    while (left := parts < 0).any():
        counts = strata[left].sum(axis=0)
        rarest = np.where(counts > 0, counts, np.inf).argmin()
        for subject in np.flatnonzero(left & strata[:, rarest]):
            # How full each part would be. The subject's other strata break a tie.
            full = (given + 0.5) / sizes[:, None]
            parts[subject] = np.lexsort([full[:, strata[subject]].sum(axis=1), full[:, rarest]])[0]
            given[parts[subject]] += strata[subject]
    return parts
