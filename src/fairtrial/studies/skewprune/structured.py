"""SkewPrune and its controls, which remove as many units from each layer by another rule."""

import numpy as np

from fairtrial.studies.skewprune import scoring
from fairtrial.studies.skewprune.base import Base
from fairtrial.studies.skewprune.networks import Kept, Network
from fairtrial.studies.skewprune.prunable import PrunableLayer
from fairtrial.studies.skewprune.scoring import Scores
from fairtrial.training.log import Log


def choose(base: Base, log: Log) -> Kept:
    """The units that stay. The skewness rule always runs, as it sets the counts."""
    settings = base.settings
    if not settings.prune:
        return {}
    # After a first step the two differ, and a control's second count must still be the method's.
    method = base.network()
    own = method if settings.rule == "skewness" else base.network()
    for kind in settings.prune:
        layers = method.of_kind(kind, settings.scoring.layers)
        scores = _score(base, method, layers)
        counts = {name: scoring.removal_count(each, settings.scoring) for name, each in scores.items()}
        if own is not method:
            own_layers = own.of_kind(kind, settings.scoring.layers)
            values = _values(base, own, own_layers, scores if own.kept == method.kept else None)
            own.prune({name: scoring.without_lowest(values[name], count) for name, count in counts.items()})
        method.prune({name: scoring.without_lowest(scores[name].skewness, count) for name, count in counts.items()})
        for name, each in scores.items():
            negative = ((each.skewness < 0) & ~each.dead).sum()
            log.mechanism(name, units=len(each.dead), negative=negative, dead=each.dead.sum(), pruned=counts[name])
            if own is method:
                log.mechanism(name, sorted_skewness=np.sort(each.skewness))
    return own.kept


def _score(base: Base, network: Network, layers: list[PrunableLayer]) -> dict[str, Scores]:
    return scoring.score(network, layers, base.images(network, base.job.data.val), base.settings.scoring)


def _values(
    base: Base, network: Network, layers: list[PrunableLayer], scores: dict[str, Scores] | None
) -> dict[str, np.ndarray]:
    """A control's value of each unit. The lowest go."""
    match base.settings.rule:
        case "random":
            return {layer.name: base.job.rng("random units", layer.name).random(layer.units) for layer in layers}
        case "magnitude":
            return {layer.name: layer.filters().abs().sum(1).cpu().numpy() for layer in layers}
        case "snnl":
            return scoring.separation(network, layers, base.grouped_images(network))
        case rule:
            scores = scores or _score(base, network, layers)
            return {name: each.activation if rule == "activation" else -each.skewness for name, each in scores.items()}
