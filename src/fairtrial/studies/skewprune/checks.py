"""Why a SkewPrune arm cannot run, and other advice. This is no part of a run's key."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairtrial.training.checks import CohortFacts, ModelInput

if TYPE_CHECKING:
    from fairtrial.studies.skewprune.settings import NetworkSettings, SkewPrune

SMALLEST_SIZE = 64  # below it a convolutional network's last maps are too small to have a skewness
TO_SAVE_MEMORY = "lower `train.batch_size`, `finetune.batch_size` or `scp.batch_size`"


def problems(arm: "SkewPrune", cohort: CohortFacts) -> Iterator[str]:
    return size_problems(arm.network, arm.image_size or cohort.image_size)


def size_problems(network: "NetworkSettings", size: int) -> Iterator[str]:
    if network.family == "vit" and (size % network.patch_size or size < 2 * network.patch_size):
        yield f"the image size {size} must be two or more whole patches of {network.patch_size}"
    elif network.family == "vgg11" and size < SMALLEST_SIZE:
        yield f"VGG11 needs images of at least {SMALLEST_SIZE} pixels, not {size}"
    elif network.family == "resnet" and size < SMALLEST_SIZE:
        yield f"a ResNet needs images of at least {SMALLEST_SIZE} pixels here, not {size}"


def advice(arm: "SkewPrune") -> Iterator[str]:
    if "epochs" not in arm.finetune.model_fields_set:
        yield f"`finetune.epochs` is not set, so each arm is fine-tuned for {arm.finetune.epochs} more epochs."


def model_inputs(arm: "SkewPrune", size: int) -> Iterator[ModelInput]:
    from fairtrial.models.checks import of_own_network
    from fairtrial.training.pixels import IMAGENET, SYMMETRIC

    usual = SYMMETRIC if arm.network.family == "vit" else IMAGENET
    return of_own_network(getattr(arm.network, "weights", None), usual, size)
