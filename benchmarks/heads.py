"""Our fitter of heads against scikit-learn's, on the same path of penalties: `python benchmarks/heads.py COHORT`."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from fairtrial.cohorts.cohort import Cohort
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.heads import PENALTIES, Regression, Sample, standardisation
from fairtrial.models.settings import Pretrained
from fairtrial.training.threads import threads

MODEL, SIZE = Pretrained(model="timm/resnet18.a1_in1k"), 64


def main(folder: str) -> None:
    cohort = Cohort.read(Path(folder))
    labels, classes = cohort.cases["label"].to_numpy(np.int64), len(cohort.classes)
    encoder = FrozenEncoder(MODEL, SIZE, cohort.images, cohort.cases["image_hash"].tolist())
    features = torch.from_numpy(encoder.features[np.arange(len(labels))])
    mean, sd = standardisation(features)
    sample, penalties = Sample((features - mean) / sd, torch.tensor(labels), torch.ones(len(labels))), PENALTIES[:11]
    Regression(sample, classes).fit(1.0)  # torch loads its optimisers

    with threads(1):
        started, regression = time.process_time(), Regression(sample, classes)
        heads = [regression.fit(float(penalty)) for penalty in penalties]
        ours, started = time.process_time() - started, time.process_time()
        model = LogisticRegression(max_iter=5000, warm_start=True)
        for penalty in penalties:  # of two classes, it fits only the difference of our two rows
            model.set_params(C=(2 if classes == 2 else 1) / (penalty * len(labels))).fit(sample.features, labels)
        theirs = time.process_time() - started
    difference = heads[-1].probabilities(sample.features) - model.predict_proba(sample.features)
    print(f"{len(labels):,} cases: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x the speed")
    print(f"largest difference in a probability: {np.abs(difference).max():.4f}")


if __name__ == "__main__":
    main(sys.argv[1])
