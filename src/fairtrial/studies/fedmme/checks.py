"""Why a FedMME arm cannot run, and other advice. This is no part of a run's key."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairtrial.training.checks import CohortFacts, ModelInput, check_groups

if TYPE_CHECKING:
    from fairtrial.studies.fedmme.settings import FedMme


TO_SAVE_MEMORY = "lower `train.batch_size`, or set `train.precision: bfloat16`"


def problems(arm: "FedMme", cohort: CohortFacts) -> Iterator[str]:
    yield from check_groups(arm.partition.column, cohort)
    if arm.reporter() == "" and len(cohort.reporters) > 1:
        yield f"set side.reporter to one of {', '.join(cohort.reporters)}"


def model_inputs(arm: "FedMme", size: int) -> Iterator[ModelInput]:
    from fairtrial.models.checks import of_encoder, of_own_network
    from fairtrial.training.pixels import IMAGENET

    yield from of_encoder(arm.frozen, size)
    if arm.side.kind == "image_encoder":
        yield from of_encoder(arm.side.encoder, arm.side.encoder_size)
    yield from of_own_network(arm.backbone.weights, IMAGENET, size)
