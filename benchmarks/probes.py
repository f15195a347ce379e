"""Once a cohort's features exist, what does a further probe arm cost? Give it a prepared cohort's folder."""

import argparse
import time
from pathlib import Path

from fairtrial.cohorts.cohort import Cohort
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.storage import store
from fairtrial.studies.classifier.study import STUDY
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.rows import blind
from fairtrial.trials.trial import Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--image-size", type=int, default=112)
    options = parser.parse_args()
    cohort, backbone = Cohort.read(options.cohort), {"model": options.model}
    with store.temporary() as scratch:
        encoder = FrozenEncoder(Pretrained(**backbone), options.image_size, cohort.images, blind(cohort).image_hashes)
        started = time.process_time()
        print(f"{encoder.features.width} features: {(features := time.process_time() - started):.1f} CPU s")
        for method in ("plain", "balance_classes"):
            settings = {"backbone": backbone, "image_size": options.image_size, "method": method}
            train, started = Train(seeds=[0, 1, 2, 3, 4], settings=settings, arms={method: {}}), time.process_time()
            execute(Trial.of(STUDY, train, cohort), scratch / "runs", scratch / "models")
            seconds = time.process_time() - started
            print(
                f"{method}, 5 seeds with their outputs: {seconds:.1f} CPU s, {seconds / features:.1%} of the features"
            )


if __name__ == "__main__":
    main()
