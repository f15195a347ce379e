"""What a SkewPrune run costs, for `plan`."""

from typing import Any

from fairtrial.storage.digests import digest
from fairtrial.studies.skewprune.settings import SkewPrune, Vgg
from fairtrial.training.workload import FORWARD, CostPart, Sizes


def cost_parts(arm: SkewPrune, sizes: Sizes) -> list[CostPart]:
    own: float = arm.finetune.epochs * sizes.trained
    if arm.method == "fairprune":
        own += 2 * arm.fairprune.cases  # a gradient for single images of each side
    if arm.method == "scp":  # each round scores the channels, and one may be undone
        own += (len(arm.scp_epochs()) * FORWARD + min(arm.scp_epochs())) * sizes.trained
    base = CostPart(digest(arm.image_size, arm.base_inputs()), sizes.training(arm.train.epochs), models=1)
    return [base, CostPart(digest(arm), own + sizes.scored * FORWARD)]


def stand_in(arm: SkewPrune, batch: int) -> dict[str, Any]:
    return {"network": {"pretrained": False} if isinstance(arm.network, Vgg) else {"weights": None}}
