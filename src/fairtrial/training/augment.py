"""The settings of augmentation. They stand alone, so that frozen features do not depend on those of training."""

from typing import Annotated, Literal

from pydantic import Field

from fairtrial.config.settings import Settings, Unit


class Augment(Settings):
    flip: Literal["none", "horizontal", "both"] = "none"
    rotate: Annotated[float, Field(ge=0, le=180)] = 0  # degrees either way
    crop: Annotated[float, Field(gt=0, le=1)] = 1  # the smallest share of the area that is kept
    brightness: Unit = 0
    contrast: Unit = 0
