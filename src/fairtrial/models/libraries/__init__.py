"""How each library builds an image model, and what that model expects of its images."""

from fairtrial.models.libraries.base import Library
from fairtrial.models.libraries.of_open_clip import OpenClip
from fairtrial.models.libraries.of_timm import Timm
from fairtrial.models.libraries.of_transformers import Transformers
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin


def library_of(settings: Pretrained) -> Library:
    found = origin(settings)
    kinds: dict[str, type[Library]] = {"timm": Timm, "transformers": Transformers, "open_clip": OpenClip}
    return kinds[found.library](settings, found.architecture, found.weights)
