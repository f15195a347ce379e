"""The methods that train no network: summed moments, and the logistic heads that are its controls."""

import time
from functools import reduce
from operator import add

import numpy as np
import torch

from fairtrial.config.errors import UserError
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.heads import Head, Regression, Sample, best_head, standardisation
from fairtrial.models.moments.classifier import FeatureSource, MomentClassifier
from fairtrial.models.moments.heads import LinearHead
from fairtrial.models.moments.sums import Sums, in_large_cells
from fairtrial.studies.fedmme import combine
from fairtrial.studies.fedmme.clients import Federation, upload_bytes
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.training.data import Groups
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.pixels import to_device
from fairtrial.training.result import Result, Tensors


def encoder(job: Job[FedMme]) -> FrozenEncoder:
    assert job.settings.frozen
    return FrozenEncoder(job.settings.frozen, job.size, job.data.images, job.data.image_hashes)


def moment_classifier(federation: Federation, image: FeatureSource | None = None) -> MomentClassifier:
    """By default on the stored features of the whole cohort."""
    job, side = federation.job, federation.side
    image = image or (encoder(job).features.__getitem__ if job.settings.vision else None)
    return MomentClassifier(job.settings.moments, job.data, job.seed, image, side.__getitem__ if side else None)


def shared_rows(job: Job[FedMme], rows: np.ndarray, groups: Groups) -> np.ndarray:
    subjects = job.data.cases["subject"].to_numpy()[rows]
    return rows[in_large_cells(job.data.labels[rows], groups.codes[rows], subjects, job.settings.min_cell)]


def moments(federation: Federation, log: Log) -> Result:
    job, classifier, sent = federation.job, moment_classifier(federation), []
    groups = job.shuffled_groups() if job.settings.moments.shuffle_groups else job.groups
    if job.settings.moments.balanced_by(has_attribute=True) != "cell":
        groups = job.data.groups(None)  # finer cells would only leave more cases out
    for index, rows in enumerate(federation.shares):
        started, shared = time.perf_counter(), shared_rows(job, rows, groups)
        log.mechanism(f"client {index}", cases_left_out=len(rows) - len(shared))
        if len(shared):
            sent.append(classifier.sums(shared, groups))
            _log_cost(job, log, f"client {index}", started, len(shared), sent[-1].tensors())
    if not sent:
        raise UserError(f"no client has a cell of {job.settings.min_cell} subjects: lower `min_cell`")
    started = time.perf_counter()
    head = classifier.head(reduce(add, sent), has_attribute=bool(groups.names))
    log.cost("server", seconds=time.perf_counter() - started)
    log.mechanism(shrinkage=head.shrinkage)
    return Result(classifier.scores(head), weights=head.tensors())


def _log_cost(job: Job[FedMme], log: Log, part: str, started: float, cases: int, upload: Tensors | None) -> None:
    log.cost(part, seconds=time.perf_counter() - started)
    if job.settings.vision:
        log.cost(part, feature_seconds=cases * encoder(job).features.seconds_per_case)
    if upload:
        log.cost(part, upload_bytes=upload_bytes(upload))


class LogisticHeads:
    """Logistic regressions on frozen features.

    Local ones get two things that real sites would lack, as a control deserves its best chance: the pooled mean and
    spread of each feature, and the penalty that suits the pooled head.
    """

    def __init__(self, federation: Federation) -> None:
        self.federation, self.job = federation, federation.job
        self.encoder = encoder(self.job)
        self.mean, self.sd = standardisation(to_device(self.encoder.features[self.job.data.train]))

    def pooled(self) -> Result:
        data = self.job.data

        def compute() -> Result:
            started, log = time.perf_counter(), Log()
            head = best_head(self._sample(data.train), self._sample(data.val), len(data.classes))
            _log_cost(self.job, log, "pooled", started, len(data.train), None)
            log.mechanism(penalty=head.penalty)
            return Result(np.empty(0), log, weights=self._tensors(head), about={"penalty": head.penalty})

        # Nothing here is random, so all seeds and partitions of these rows share it.
        return self.job.once(
            self.job.key("pooled head", self.encoder.key, seeded=False, columns=False), compute, weights=True
        )

    def local(self) -> Result:
        def compute() -> Result:
            penalty, log, heads = self.pooled().about["penalty"], Log(), []
            for index, rows in enumerate(self.federation.shares):
                started = time.perf_counter()
                heads.append(self._tensors(Regression(self._sample(rows), len(self.job.data.classes)).fit(penalty)))
                _log_cost(self.job, log, f"client {index}", started, len(rows), heads[-1])
            return Result(np.empty(0), log, weights=combine.pack(heads))

        key = self.job.key("local heads", self.job.settings.partition, self.encoder.key)
        return self.job.once(key, compute, weights=True)

    def _sample(self, rows: np.ndarray) -> Sample:
        features = (to_device(self.encoder.features[rows]) - self.mean) / self.sd
        return Sample(features, to_device(self.job.data.labels[rows]), torch.ones_like(features[:, 0]))

    def _tensors(self, head: Head) -> Tensors:
        """For the features as the encoder gives them."""
        head = head.unstandardised(self.mean, self.sd)
        return {"weight": head.weight.cpu().numpy(), "bias": head.bias.cpu().numpy()}


def logistic(federation: Federation, log: Log) -> Result:
    heads, method = LogisticHeads(federation), federation.settings.method
    fitted = heads.pooled() if method == "pooled_head" else heads.local()
    log.extend(fitted.log)
    weights = fitted.weights
    if method == "head_average":
        weights = combine.average(combine.members(weights), [len(rows) for rows in federation.shares])
    return predict(federation, weights)


def predict(federation: Federation, weights: Tensors, *, has_attribute: bool = False) -> Result:
    """`weights` are a head, the heads of a vote, or the sums in a site's file."""
    job = federation.job
    if job.settings.method == "moments":
        classifier = moment_classifier(federation)
        if "gram" in weights:
            return Result(classifier.scores(classifier.head(Sums.from_tensors(weights), has_attribute=has_attribute)))
        return Result(classifier.scores(LinearHead.from_tensors(weights)))
    features, votes = encoder(job).features[job.data.scored].astype(np.float64), job.settings.method == "head_vote"
    heads = [LinearHead(own["weight"], own["bias"], 0) for own in (combine.members(weights) if votes else [weights])]
    scores = np.stack([head.probabilities(features) for head in heads])
    predictions = combine.vote(scores) if votes and job.settings.vote == "hard" else None
    return Result(scores.mean(0), predictions=predictions, weights=weights)
