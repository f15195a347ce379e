"""What a study gives the pipeline. Its settings, checks and description belong to its `Arm`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic

from fairtrial.storage.digests import code_digest, digest
from fairtrial.training.job import Job
from fairtrial.training.loop import Task
from fairtrial.training.result import Result, Tensors
from fairtrial.training.settings import A, Arm

FORWARD = 1 / 3  # a forward pass, as a share of a training step
FORWARD_ONLY = 4  # a batch without gradients holds about as much as so many images with them


@dataclass(frozen=True)
class SavedModel:
    card: dict[str, Any]  # with the keys of its run's `about`
    weights: Tensors


@dataclass(frozen=True)
class Sizes:
    trained: int  # cases
    scored: int

    def training(self, epochs: int) -> float:
        return epochs * self.trained + self.scored * FORWARD


@dataclass(frozen=True)
class Piece:
    """A part of a run's cost."""

    key: str  # equal for the runs of one seed that share this piece
    images: float  # passed forward and backward
    models: int = 0  # sets of weights that it leaves in the store
    timed_as: Arm | None = None  # whose training step prices it, if not the arm's own
    once: bool = False  # every run on the cohort shares it, whatever its seed and trial
    at_once: int | None = None  # images whose activations are held together, if not a training batch


def _one_training(arm: Arm, sizes: Sizes) -> list[Piece]:
    return [Piece(digest(arm), sizes.training(arm.train.epochs))]


@dataclass(frozen=True)
class Study(Generic[A]):
    """The first three fields make a trial and its report. The others serve `predict`, `check` and `plan`."""

    name: str
    kind: type[A]
    run: Callable[[Job[A]], Result]
    inputs: Callable[[A], Any] = lambda settings: None  # digests of what a run reads besides the cohort
    to_save_memory: str = "lower `train.batch_size`"
    # For `Arm.READS_TEXT`: this study, given each reporter's vectors for a cohort.
    with_text: Callable[[Mapping[str, Any]], "Study[A]"] | None = None
    predict: Callable[[Job[A], SavedModel], Result] | None = None  # scores `job.data.scored`
    check: Callable[[Job[A]], object] = lambda job: None  # raises what the job's cases would, and trains nothing
    advice: Callable[[A], Iterable[str]] = lambda arm: ()  # what `check` prints, though it is no problem
    untrained: Callable[[Job[A]], Task] | None = None  # the model and loss of an arm's main phase
    workload: Callable[[A, Sizes], list[Piece]] = _one_training
    step_shape: Callable[[A], Any] = lambda arm: arm.architecture()  # equal where a step takes about as long
    # The changes to an arm's settings that give the same step, at a batch size, with no pretrained weights.
    stand_in: Callable[[A, int], dict[str, Any]] = lambda arm, batch: {}

    @property
    def code(self) -> str:
        function = self.run.func if isinstance(self.run, partial) else self.run
        return code_digest(Path(inspect.getfile(function)))
