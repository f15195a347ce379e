"""A worked example of an own method: logit adjustment by group (after Menon et al. 2021, arXiv 2007.07314).

Training adds each group's log class frequencies to the logits, so that the model need not learn them from the image.
It joins a SkewPrune or FedMME trial as:

    adjusted:
      own: {function: "methods.logit_adjustment:train", options: {strength: 1.0}}
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from fairtrial.training.loop import Task
from fairtrial.training.pixels import to_device


def train(task: Task, fit: Callable[[Task], None], strength: float = 1.0) -> None:
    labels, groups = task.data.labels, task.groups.codes + 1  # row 0 is for cases of unknown group
    counts = np.ones((len(task.groups.names) + 1, len(task.data.classes)))  # from 1, so that no logarithm is infinite
    np.add.at(counts, (groups[task.rows], labels[task.rows]), 1)
    offsets = (strength * np.log(counts / counts.sum(1, keepdims=True))).astype(np.float32)  # (groups, classes)

    def losses(rows: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        logits = task.forward(rows, rng).float() + to_device(offsets[groups[rows]])
        return {"loss": F.cross_entropy(logits, to_device(labels[rows]), reduction="none")}

    fit(replace(task, losses=losses))
