"""One thing that a table's models are judged on: its classes, a finding, a cut of its grades, or a column of values."""

from dataclasses import dataclass

import numpy as np

from fairtrial.evaluation.inputs.labels import Outcomes
from fairtrial.evaluation.metrics.kinds import Task


@dataclass(frozen=True)
class Question:
    finding: str  # "" for the whole task
    outcomes: Outcomes  # for every row of the table
    task: Task = "classes"
    rows: np.ndarray | None = None  # which rows are about it and have a label; by default all
    failed: np.ndarray | None = None  # which of those lack the model's output


def binary(labels: np.ndarray, scores: np.ndarray | None, calls: np.ndarray | None, columns: set[str]) -> Outcomes:
    """Without calls of its own, a model calls a finding at a score of 0.5."""
    if calls is None:
        assert scores is not None
        calls = scores >= 0.5
    own = [] if scores is None else [scores]
    return Outcomes(["0", "1"], (labels == 1).astype(np.int16), (calls == 1).astype(np.int16), own, columns, [])
