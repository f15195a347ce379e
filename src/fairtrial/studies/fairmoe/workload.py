"""What a Fair-MoE run costs, for `plan`."""

from typing import Any

from fairtrial.storage.digests import digest
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.training.workload import FORWARD, CostPart, Sizes


def cost_parts(arm: FairMoe, sizes: Sizes) -> list[CostPart]:
    if arm.objective == "contrastive":
        return [CostPart(digest(arm), sizes.training(arm.train.epochs))]
    trained = arm.model_copy(update={"objective": "contrastive"})
    return [CostPart(digest(arm), (sizes.trained + sizes.scored) * FORWARD, timed_as=trained)]


def step_shape(arm: FairMoe) -> Any:
    return [arm.backbone, bool(arm.sinkhorn.weight or arm.variance_layers()), bool(arm.experts.layers)]


def stand_in(arm: FairMoe, batch: int) -> dict[str, Any]:
    """Paired towers keep their weights, which define their shape."""
    change: dict[str, Any] = {"group_batch_size": max(2, arm.group_batch_size * batch // arm.train.batch_size)}
    if arm.backbone.clip:
        change["backbone"] = {"pretrained": None, "checkpoint": None, "random": True}
    return change
