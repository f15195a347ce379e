"""What do 1% more images cost, against the features of the whole cohort? `python benchmarks/new_images.py COHORT`."""

import argparse
import time
from pathlib import Path

import numpy as np

from fairtrial.cohorts.cohort import Cohort
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.storage import store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--model", default="facebook/dinov2-small")
    options = parser.parse_args()
    cohort, model = Cohort.read(options.cohort), Pretrained(model=options.model)
    every, hashes = np.arange(len(cohort.cases)), cohort.cases["image_hash"].to_numpy()

    def features(rows: np.ndarray) -> tuple[bytes, float]:
        """The time includes loading the network."""
        images, started = cohort.images[rows], time.perf_counter()
        found = FrozenEncoder(model, images.shape[1], images, hashes[rows].tolist()).features[np.arange(len(rows))]
        return found.tobytes(), time.perf_counter() - started

    with store.temporary():
        features(every[every % 101 != 50])
        warm, added = features(every)
    with store.temporary():
        cold, whole = features(every)
    print(f"{added:.1f} s against {whole:.1f} s, {added / whole:.1%}; {'the same' if warm == cold else 'OTHER'} bytes")


if __name__ == "__main__":
    main()
