"""What a FedMME run costs, for `plan`."""

from typing import Any

from fairtrial.storage.digests import digest
from fairtrial.studies.fedmme.settings import ON_FEATURES, FedMme
from fairtrial.training.settings import Schedule
from fairtrial.training.workload import FORWARD, FORWARD_ONLY, CostPart, Sizes


def cost_parts(arm: FedMme, sizes: Sizes) -> list[CostPart]:
    training, clients = sizes.training(arm.train.epochs), arm.partition.clients
    if arm.frozen:  # beside the features, a head costs little
        timed = FedMme(
            method="moments",
            model=arm.frozen,
            image_size=arm.image_size,
            train=Schedule(precision=arm.frozen.precision),
        )
        return [
            CostPart(
                digest(timed), (sizes.trained + sizes.scored) * FORWARD, timed_as=timed, once=True, at_once=FORWARD_ONLY
            )
        ]
    if arm.method in ("majority", *ON_FEATURES):
        return []
    if arm.method == "pooled" or arm.rounds > 1:
        return [CostPart(digest(arm), training)]
    shared = CostPart(
        digest(arm.image_size, arm.client_inputs()), training, models=clients if arm.side.kind == "none" else 0
    )
    if not arm.distils:
        return [shared]
    # A batch passes through every client, and the student or the generator; in DENSE through both.
    networks = clients + (2 if arm.method == "dense" else 1)
    return [
        shared,
        CostPart(digest(arm), _distillation(arm, clients), at_once=networks * getattr(arm, arm.method).batch_size),
    ]


def _distillation(arm: FedMme, clients: int) -> float:
    """A frozen teacher costs a forward and a backward pass to its input. The generator counts as one more network."""
    own = getattr(arm, arm.method)
    made, teacher = own.epochs * own.steps * own.batch_size, 2 * FORWARD * clients
    if arm.method == "dafl":
        return made * (teacher + 2)
    if arm.method == "fedisca":
        return made * (2 * teacher + 1)
    return made * (teacher + 2) + own.batch_size * own.epochs * (own.epochs + 1) / 2 * (FORWARD * clients + 1)


def step_shape(arm: FedMme) -> Any:
    return arm.frozen or (arm.backbone if arm.vision else None)


def stand_in(arm: FedMme, batch: int) -> dict[str, Any]:
    side = {"kind": "none" if arm.side.kind == "none" else "reports", "reporter": None}
    return {"backbone": {"weights": None}, "side": side} | ({"model": {"pretrained": False}} if arm.frozen else {})
