"""Train for an epoch on 250,000 cases, and compare the process's own memory with the cohort's size."""

from pathlib import Path

import numpy as np
import pandas as pd
from timing import peak_megabytes

from fairtrial.cohorts.cohort import Cohort, create_images, write_cases
from fairtrial.storage import store

SIDE = 64


def make(count: int, folder: Path) -> None:
    images, rows = create_images(folder, count, SIDE), np.arange(count)
    for start in range(0, count, 5000):
        images[start : start + 5000] = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
    split = np.select([rows % 100 == 0, rows % 100 == 1], ["val", "test"], "train")
    ids = {name: rows.astype(str) for name in ("case", "subject", "image_hash")}
    write_cases(
        folder,
        pd.DataFrame({**ids, "split": split, "label": rows // 100 % 2, "note": ""}),
        classes=["a", "b"],
        attributes=[],
    )


def train(folder: Path) -> None:
    from fairtrial.studies.fedmme.study import study
    from fairtrial.training.settings import Train
    from fairtrial.trials.executor import execute
    from fairtrial.trials.trial import Trial

    settings = {
        "image_size": 8,
        "backbone": {"name": "resnet10t", "width": 0.0625},
        "train": {"epochs": 1, "batch_size": 256},
    }
    train = Train(seeds=[0], settings=settings, arms={"pooled": {"method": "pooled"}})
    execute(Trial.of(study({}), train, Cohort.read(folder)), folder, folder)


if __name__ == "__main__":
    for count in (25_000, 250_000):
        with store.temporary() as scratch:
            make(count, scratch / "cohort")
            size = (scratch / "cohort/images.npy").stat().st_size / 1e6
            print(
                f"{count:,} cases, {size:,.0f} MB of images: peak {peak_megabytes(train, scratch / 'cohort'):,.0f} MB"
            )
