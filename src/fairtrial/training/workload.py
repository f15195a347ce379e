"""What a run costs, for `fairtrial plan`. This is no part of its key."""

from dataclasses import dataclass

from fairtrial.storage.digests import digest
from fairtrial.training.settings import Arm

FORWARD = 1 / 3  # a forward pass, as a share of a training step
FORWARD_ONLY = 4  # a batch without gradients holds about as much as so many images with them


@dataclass(frozen=True)
class Sizes:
    trained: int  # cases
    scored: int

    def training(self, epochs: int) -> float:
        return epochs * self.trained + self.scored * FORWARD


@dataclass(frozen=True)
class CostPart:
    """A part of a run's cost."""

    key: str  # equal for the runs of one seed that share this part
    images: float  # passed forward and backward
    models: int = 0  # sets of weights that it leaves in the store
    timed_as: Arm | None = None  # whose training step prices it, if not the arm's own
    once: bool = False  # every run on the cohort shares it, whatever its seed and trial
    at_once: int | None = None  # images whose activations are held together, if not a training batch


def one_training(arm: Arm, sizes: Sizes) -> list[CostPart]:
    return [CostPart(digest(arm), sizes.training(arm.train.epochs))]
