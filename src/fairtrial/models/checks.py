"""What `check` says of pretrained models. This is no part of a run's key."""

from collections.abc import Iterator

from fairtrial.models.libraries import library_of
from fairtrial.models.normalisation import Statistics, stated
from fairtrial.models.settings import ImageWeights, Pretrained
from fairtrial.models.sources import origin
from fairtrial.models.starting import statistics_for
from fairtrial.training.checks import ModelInput


def unpinned(settings: Pretrained | None) -> Iterator[str]:
    if settings and settings.pretrained and settings.revision != (revision := origin(settings).revision):
        yield f"{settings.model} can change under its name, which DVC would not see. Add `revision: {revision}` to it."


def of_encoder(settings: Pretrained | None, size: int) -> Iterator[ModelInput]:
    if settings:
        library = library_of(settings)
        caveat = "With `legacy`, it is not checked that all its weights are loaded." if settings.legacy else ""
        yield ModelInput(settings.model, size, str(library.normalisation()), library.own_size(), caveat)


def of_own_network(weights: ImageWeights | None, usual: Statistics, size: int) -> Iterator[ModelInput]:
    """Of one that a study builds, if it starts from given weights."""
    if weights:
        yield ModelInput(weights.model, size, str(stated(*statistics_for(weights, usual))))
