"""On real ISIC images: what the skewness rule selects in a pretrained ViT-B/16."""

import argparse
from pathlib import Path

import numpy as np

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Isic
from fairtrial.storage import store
from fairtrial.studies.skewprune.networks import Network
from fairtrial.studies.skewprune.scoring import score
from fairtrial.studies.skewprune.settings import Scoring, Vit
from fairtrial.training.loop import batches
from fairtrial.training.pixels import Pixels

VIT = {"model": "google/vit-base-patch16-224", "revision": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"}


def selected(cohort: Cohort) -> None:
    network = Network(Vit(family="vit", weights=VIT), 8, 224)
    pixels = Pixels(cohort.images, 224, network.statistics)
    rows = np.random.default_rng(0).permutation(len(cohort.cases))
    for kind, count in (("heads", 24), ("patches", 400)):
        if kind == "patches":
            network.model = network.model.patch_embed  # nothing later is scored
        scores = score(network, network.of_kind(kind), map(pixels, batches(rows[:count], 8)), Scoring())
        values = np.concatenate([one.skewness for one in scores.values()])
        print(f"{kind}: {(values <= 0).sum()} of {len(values)} selected, on {min(count, len(rows))} images")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="ISIC 2019")
    options = parser.parse_args()
    caps = {"train": 300, "val": 50, "test": 50}
    settings = Isic(reader="isic2019", dataset="isic", missing_images="skip", max_subjects=caps)
    with store.temporary() as scratch:
        prepare(settings, Folder(options.folder), scratch / "isic")
        selected(Cohort.read(scratch / "isic"))
