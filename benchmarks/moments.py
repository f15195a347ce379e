"""What summed moments cost: against training the ensemble's clients, and on a million cases.

Run it in a project that has finished `small`'s trial `fedmme.blood`, in which both arms were timed on the same clients.
"""

import time

import numpy as np
import pandas as pd
from timing import peak_megabytes

from fairtrial.config import layout
from fairtrial.models.moments.sums import CHUNK, sum_batches


def million() -> None:
    rng = np.random.default_rng(0)
    sizes = np.diff(np.r_[:1_000_000:CHUNK, 1_000_000])
    batches = ((rng.random((size, 768), np.float32), *rng.integers(8, size=(2, size))) for size in sizes)
    assert sum_batches(batches, 8, 8).counts.sum() == 1_000_000


def against_the_ensemble() -> None:
    costs = pd.read_parquet(layout.RUNS / "fedmme/blood/cost.parquet")
    ensemble, moments = (
        costs[costs.arm == arm].groupby(["name", "seed", "fold"]).value for arm in ("ensemble", "moments")
    )
    trained, fitted = (own.sum()["seconds"].mean() for own in (ensemble, moments))
    features = moments.sum()["feature_seconds"].mean()
    weights, sums = (own.max()["upload_bytes"].max() / 1e6 for own in (ensemble, moments))
    print(f"Five clients take {trained:.0f} s to train, and each sends {weights:.1f} MB.")
    print(f"Their sums and the head take {fitted:.2f} s, {trained / fitted:.0f}x less, and each sends {sums:.1f} MB.")
    print(f"With the features' {features:.0f} s, the ratio is {trained / (fitted + features):.2f}x.", flush=True)


if __name__ == "__main__":
    started, peak = time.perf_counter(), peak_megabytes(million)
    print(f"A million cases of 768 features: {peak:.0f} MB, {time.perf_counter() - started:.0f} s", flush=True)
    against_the_ensemble()
