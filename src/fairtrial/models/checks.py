"""Advice on pretrained weights. This is no part of a run's key."""

from collections.abc import Iterator

from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin


def unpinned(settings: Pretrained | None) -> Iterator[str]:
    if settings and settings.pretrained and settings.revision != (revision := origin(settings).revision):
        yield f"{settings.model} can change under its name, which DVC would not see. Add `revision: {revision}` to it."
