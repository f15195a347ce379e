"""Cross-validation by subject. This needs no torch."""

from collections.abc import Sequence

import numpy as np

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.stratification import share_out, strata_of
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import derive_seed
from fairtrial.trials.rows import Rows


def deal(subjects: np.ndarray, strata: Sequence[np.ndarray], hands: int, rng: np.random.Generator) -> np.ndarray:
    """Each case's hand. Subjects are lined up by their strata, the first above all, and dealt out in turn."""
    return rng.permutation(hands)[_places(subjects, strata, rng) % hands]


def _places(subjects: np.ndarray, strata: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Each case's subject's place in the line."""
    subject = np.unique(subjects, return_inverse=True)[1]
    keys = []
    for values in strata:
        # A subject with several values is stratified by its rarest.
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        keys.append(rarest := np.full(subject.max() + 1, len(counts)))
        np.minimum.at(rarest, subject, counts.argsort(kind="stable").argsort()[codes])
    return np.lexsort([rng.random(subject.max() + 1), *keys[::-1]]).argsort()[subject]


def fold_rows(
    cohort: Cohort, folds: int, val_share: float, seed: int, stratify: Sequence[str] = ()
) -> dict[int | None, Rows]:
    """The rows of each fold. Under None are those of a final model, which tests nothing."""
    cases = cohort.cases
    subjects = cases["subject"].factorize(sort=True)[0]
    if subjects.max() + 1 < 2 * folds:
        raise UserError(f"{folds} folds need at least {2 * folds} subjects, and the cohort has {subjects.max() + 1}")
    groups = [cases[name].factorize(sort=True)[0] for name in stratify]
    rng = np.random.default_rng(derive_seed(seed, "folds"))
    if cohort.task == "findings":
        return _over_findings(subjects, strata_of(subjects, cohort.labels, groups), folds, val_share, rng)
    strata = [cases["label"].factorize(sort=True)[0], *groups]
    fold_of, found = deal(subjects, strata, folds, rng), {}
    for fold in (*range(folds), None):
        rest = np.flatnonzero(fold_of != fold)
        places = _places(subjects[rest], [values[rest] for values in strata], rng) + rng.random() / val_share
        validates = np.floor((places + 1) * val_share) > np.floor(places * val_share)  # evenly along the line
        found[fold] = Rows(rest[~validates], rest[validates], np.flatnonzero(fold_of == fold))
    return found


def _over_findings(
    subjects: np.ndarray, strata: np.ndarray, folds: int, val_share: float, rng: np.random.Generator
) -> dict[int | None, Rows]:
    """A subject with several findings has no one place in a line. `strata` is (subjects, strata)."""

    def parts(among: np.ndarray, shares: list[float]) -> np.ndarray:
        """Each case's part, or -1 if its subject is not among these."""
        order, part_of = rng.permutation(np.unique(among)), np.full(len(strata), -1)
        part_of[order] = share_out(strata[order], shares)
        return part_of[subjects]

    fold_of, found = parts(subjects, [1 / folds] * folds), {}
    for fold in (*range(folds), None):
        part = parts(subjects[fold_of != fold], [1 - val_share, val_share])
        found[fold] = Rows(np.flatnonzero(part == 0), np.flatnonzero(part == 1), np.flatnonzero(fold_of == fold))
    return found
