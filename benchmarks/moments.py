"""What summed moments cost: against training the ensemble's clients on all of Blood, and on a million cases.

Run it in a project that has prepared `small`'s cohort `blood_all`.
"""

import time

import numpy as np
from timing import peak_megabytes

from fairtrial.moments.sums import CHUNK, sum_batches


def million() -> None:
    rng = np.random.default_rng(0)
    sizes = np.diff(np.r_[:1_000_000:CHUNK, 1_000_000])
    batches = ((rng.random((size, 768), np.float32), *rng.integers(8, size=(2, size))) for size in sizes)
    assert sum_batches(batches, 8, 8).counts.sum() == 1_000_000


def against_the_ensemble() -> None:
    from fairtrial import layout, store
    from fairtrial.cohorts.cohort import Cohort
    from fairtrial.project import expansion
    from fairtrial.studies.fedmme.study import STUDY
    from fairtrial.training.data import Data, Rows
    from fairtrial.training.runs import list_runs
    from fairtrial.training.settings import Train

    cohort = Cohort.read(layout.COHORTS / "blood_all")
    rows = Rows.stated(cohort).train  # the other images would only add the time to score them
    cohort = Cohort(cohort.images[rows], cohort.cases.iloc[rows].reset_index(drop=True), cohort.card)
    data = Data.blind(cohort, Rows(np.arange(2, len(rows)), np.array([0]), np.array([1])))
    arms = {name: expansion.read(f"fedmme.{name}.train.settings", dict) for name in ("blood", "moments_blood")}
    with store.temporary():
        ensemble, moments = (
            run.result().log.tables()["cost"].groupby("name").value
            for run in list_runs(STUDY, Train(seeds=[0], arms=arms), data)
        )
    trained, fitted, features = ensemble.sum()["seconds"], moments.sum()["seconds"], moments.sum()["feature_seconds"]
    weights, sums = (own.max()["upload_bytes"] / 1e6 for own in (ensemble, moments))
    print(f"Five clients take {trained:.0f} s to train, and each sends {weights:.1f} MB.")
    print(f"Their sums and the head take {fitted:.2f} s, {trained / fitted:.0f}x less, and each sends {sums:.1f} MB.")
    print(f"With the features' {features:.0f} s, the ratio is {trained / (fitted + features):.2f}x.", flush=True)


if __name__ == "__main__":
    started, peak = time.perf_counter(), peak_megabytes(million)
    print(f"A million cases of 768 features: {peak:.0f} MB, {time.perf_counter() - started:.0f} s", flush=True)
    against_the_ensemble()
