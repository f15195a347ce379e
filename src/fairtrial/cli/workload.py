"""How much training a run takes, in images passed forward and backward, and which of it other runs share."""

from dataclasses import dataclass
from typing import Any

from fairtrial.fingerprints import digest
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.studies.fedmme.settings import DATA_FREE, FedMme
from fairtrial.studies.skewprune.settings import SkewPrune

FORWARD = 1 / 3  # of a training step


@dataclass(frozen=True)
class Piece:
    key: str  # equal for the runs of one seed that share this piece
    images: float
    models: int = 0  # sets of weights that it leaves in the store


def pieces(settings: Any, cases: int, held_out: int) -> list[Piece]:
    """`cases` are trained on, and `held_out` are scored."""
    whole, training = digest(settings), settings.train.epochs * cases + held_out * FORWARD
    if isinstance(settings, FairMoe):
        return [Piece(whole, training if settings.objective == "contrastive" else (cases + held_out) * FORWARD)]
    if isinstance(settings, SkewPrune):
        base = digest(
            settings.network, settings.size, settings.train, settings.train.needs_groups and settings.attribute
        )
        rounds = {"structured": 1, "scp": settings.scp.rounds, "fairprune": 0}[settings.method]
        own = rounds * settings.tune.epochs * cases + 2 * settings.fairprune.cases * (settings.method == "fairprune")
        return [Piece(base, training, 1), Piece(whole, own + held_out * FORWARD)]
    assert isinstance(settings, FedMme)
    if settings.method == "majority":
        return []
    if settings.method == "pooled" or settings.rounds > 1:
        return [Piece(whole, training)]
    clients = settings.partition.clients
    inputs = settings.partition, settings.backbone, settings.size, settings.train, settings.side, settings.vision
    shared = Piece(digest(inputs, settings.own), training, clients * (settings.side.kind == "none"))
    return [shared, Piece(whole, _distillation(settings, clients))] if settings.method in DATA_FREE else [shared]


def _distillation(settings: FedMme, clients: int) -> float:
    """A frozen teacher costs a forward and a backward pass to its input. The generator counts as one more network."""
    own = getattr(settings, settings.method)
    made, teacher = own.epochs * own.steps * own.batch, 2 * FORWARD * clients
    if settings.method == "dafl":
        return made * (teacher + 2)
    if settings.method == "fedisca":
        return made * (2 * teacher + 1)
    return made * (teacher + 2) + own.batch * own.epochs * (own.epochs + 1) / 2 * (FORWARD * clients + 1)


def shape(settings: Any) -> str:
    """Equal for arms whose training step takes about the same time."""
    if isinstance(settings, FairMoe):
        grouped = bool(settings.sinkhorn.weight or settings.variance_layers())
        model = [settings.backbone, grouped, bool(settings.experts.layers)]
    else:
        model = [settings.network if isinstance(settings, SkewPrune) else settings.backbone]
    return digest(model, settings.size, settings.train.precision)
