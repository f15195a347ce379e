"""What a classifier's run costs, for `plan`."""

from typing import Any

from fairtrial.storage.digests import digest
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.training.settings import Schedule
from fairtrial.training.workload import FORWARD, FORWARD_ONLY, CostPart, Sizes

SOLVING = 5  # an exact fit takes about as long as so many epochs of the loop


def cost_parts(arm: Classifier, sizes: Sizes) -> list[CostPart]:
    own = CostPart(digest(arm), sizes.training(SOLVING if arm.solved else arm.train.epochs))
    if not arm.frozen or arm.backbone is None:
        return [own]
    whole = Classifier(
        backbone=arm.backbone, image_size=arm.image_size, mode="full", train=Schedule(precision=arm.backbone.precision)
    )
    features = CostPart(
        digest(whole), (sizes.trained + sizes.scored) * FORWARD, timed_as=whole, once=True, at_once=FORWARD_ONLY
    )
    return [features, own]


def stand_in(arm: Classifier, batch: int) -> dict[str, Any]:
    return {"backbone": {"pretrained": False}} if arm.backbone else {}
