import numpy as np
from fairtrial.studies.centroid.settings import Centroid
from scipy.special import softmax

from fairtrial.training.job import Job
from fairtrial.training.result import Result
from fairtrial.training.study import Study


def run(job: Job[Centroid]) -> Result:
    data = job.data
    colours = data.images[:, : job.size, : job.size].mean((1, 2))[:, job.settings.channels]
    rows = job.rng("bootstrap").choice(data.train, len(data.train))
    centres = np.stack([colours[rows[data.labels[rows] == label]].mean(0) for label in range(len(data.classes))])
    distances = np.linalg.norm(colours[data.scored, None] - centres, axis=2)  # (cases, classes)
    return Result(softmax(-distances / 10, axis=1))


STUDY = Study("centroid", Centroid, run)
