"""Summed moments with and without calibration: `python benchmarks/moments_calibration.py COHORT SIZE [CASES]`.

COHORT is a folder in data/cohorts, SIZE the side at which a frozen ResNet-18 reads it, and CASES how many training
cases to draw, by default all. The figures are of the test split.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import optimize, special

from fairtrial.cohorts.cohort import Cohort
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.moments.heads import fit_head
from fairtrial.models.moments.sums import sum_batches
from fairtrial.models.settings import Pretrained

MODEL, BINS = Pretrained(model="timm/resnet18.a1_in1k"), 10


def figures(logits: np.ndarray, labels: np.ndarray) -> str:
    """The ECE is of the called class. The slope is the best further factor on the logits, so 1 is right."""
    scores, truth = special.softmax(logits, axis=1), np.eye(logits.shape[1])[labels]

    def log_loss(slope: float) -> float:
        return float(-(truth * special.log_softmax(slope * logits, axis=1)).sum(1).mean())

    brier = np.square(scores - truth).sum(1).mean() / (2 if logits.shape[1] == 2 else 1)
    confidence, right = scores.max(1), scores.argmax(1) == labels
    ece = np.abs(np.bincount((confidence * BINS).astype(int).clip(max=BINS - 1), confidence - right)).sum() / len(
        labels
    )
    slope = optimize.minimize_scalar(log_loss, bounds=(0, 10), method="bounded").x
    return (
        f"accuracy {right.mean():.3f}, Brier {brier:.3f}, log loss {log_loss(1):.3f}, ECE {ece:.3f}, "
        f"slope {slope:.2f}, least score {scores.min():.0e}"
    )


def compare(features: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
    sums = sum_batches([(features[train], labels[train], np.full(len(train), -1))], labels.max() + 1, 0)
    for calibrate in (False, True):
        head = fit_head(sums, calibrate=calibrate)
        print(
            "calibrated:" if calibrate else "plain:     ",
            figures(features[test] @ head.weight.T + head.bias, labels[test]),
        )


def main(folder: str, size: str, cases: str = "0") -> None:
    cohort = Cohort.read(Path(folder))
    encoder = FrozenEncoder(MODEL, int(size), cohort.images, cohort.cases["image_hash"].tolist())
    train, test = (np.flatnonzero(cohort.cases["split"] == split) for split in ("train", "test"))
    train = np.random.default_rng(0).permutation(train)[: int(cases) or None]
    compare(encoder.features[np.arange(len(cohort.cases))], cohort.cases["label"].to_numpy(int), train, test)


if __name__ == "__main__":
    main(*sys.argv[1:])
