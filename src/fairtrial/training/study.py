"""What a study gives the pipeline. Its settings, checks and description belong to its `Arm`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import derive_seed
from fairtrial.training.checks import TO_SAVE_MEMORY, ModelInput
from fairtrial.training.determinism import naming_the_switch
from fairtrial.training.devices import out_of_memory
from fairtrial.training.job import Job, seed_everything
from fairtrial.training.loop import Task
from fairtrial.training.result import Result, SavedModel
from fairtrial.training.settings import A
from fairtrial.training.threads import threads
from fairtrial.training.workload import CostPart, Sizes, one_training


@dataclass(frozen=True)
class Study(Generic[A]):
    """The first three fields make a trial and its report. The others serve `predict`, `check` and `plan`."""

    name: str
    kind: type[A]
    run: Callable[[Job[A]], Result]
    to_save_memory: str = TO_SAVE_MEMORY
    # For `Arm.READS_TEXT`: this study, given each reporter's vectors for a cohort.
    with_text: Callable[[Mapping[str, Any]], "Study[A]"] | None = None
    predict: Callable[[Job[A], SavedModel], Result] | None = None  # scores `job.data.scored`
    check: Callable[[Job[A]], object] = lambda job: None  # raises what the job's cases would, and trains nothing
    advice: Callable[[A], Iterable[str]] = lambda arm: ()  # what `check` prints, though it is no problem
    model_inputs: Callable[[A, int], Iterable[ModelInput]] = lambda arm, size: ()  # likewise, at the arm's image size
    untrained: Callable[[Job[A]], Task] | None = None  # the model and loss of an arm's main phase
    workload: Callable[[A, Sizes], list[CostPart]] = one_training
    step_shape: Callable[[A], Any] = lambda arm: arm.architecture()  # equal where a step takes about as long
    # The changes to an arm's settings that give the same step, at a batch size, with no pretrained weights.
    stand_in: Callable[[A, int], dict[str, Any]] = lambda arm, batch: {}

    def result(self, job: Job[A], key: str) -> Result:
        """The run's result, from the store if it is there."""

        def compute() -> Result:
            seed_everything(derive_seed(job.seed, "run"))  # no run inherits random state from the one before it
            return self.run(job)

        with threads(job.settings.threads), out_of_memory(self.to_save_memory), naming_the_switch():
            return job.once(key, compute, weights=job.keep)

    def scores(self, job: Job[A], model: SavedModel) -> Result:
        if self.predict is None:
            raise UserError(f"the study {self.name} cannot score new images")
        with threads(job.settings.threads):
            return self.predict(job, model)
