"""Keep a model at the weights that it was trained with."""

from collections.abc import Iterator

from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin


def at_revision(settings: Pretrained, revision: str | None) -> Pretrained:
    return settings.model_copy(update={"revision": revision}) if revision else settings


def unpinned(settings: Pretrained | None) -> Iterator[str]:
    if settings and settings.pretrained and settings.revision != (revision := origin(settings).revision):
        yield f"{settings.model} can change under its name, which DVC would not see. Add `revision: {revision}` to it."
