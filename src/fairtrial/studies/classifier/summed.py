"""`method: moments`, with all training cases at one site."""

import time

import numpy as np

from fairtrial.models.moments.classifier import MomentClassifier
from fairtrial.models.moments.heads import LinearHead
from fairtrial.studies.classifier.given import frozen_encoder
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.result import Tensors


def _classifier(job: Job[Classifier]) -> MomentClassifier:
    features = frozen_encoder(job).features
    return MomentClassifier(job.settings.moments, job.data, job.seed, features.__getitem__)


def fit(job: Job[Classifier], log: Log) -> tuple[np.ndarray, Tensors]:
    """The scores, and the head as weights. Sums would tell more of the training cases than a saved model need."""
    classifier, started = _classifier(job), time.perf_counter()
    sums = classifier.sums(job.data.train, job.shuffled_groups() if job.settings.moments.shuffle_groups else job.groups)
    head = classifier.head(sums, has_attribute=job.settings.attribute is not None)
    log.cost("train", seconds=time.perf_counter() - started)
    log.mechanism(shrinkage=head.shrinkage)
    return classifier.scores(head), head.tensors()


def predict(job: Job[Classifier], weights: Tensors) -> np.ndarray:
    return _classifier(job).scores(LinearHead.from_tensors(weights))
