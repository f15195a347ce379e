"""How an image file becomes a square of 8-bit RGB. A model keeps this, to prepare new images as its own were."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from fairtrial.config.settings import Settings, parse

Fit = Literal["pad", "crop", "stretch"]


class GreyWindow(Settings):
    """In the modality's units, such as Hounsfield units."""

    center: float
    width: Annotated[float, Field(ge=1)]


class Preparation(Settings):
    image_size: PositiveInt = 224
    fit: Fit = "pad"  # how an image becomes square: with black bars, by its central square, or out of proportion
    window: GreyWindow | None = None  # for all grey DICOM files, and other grey images of over 8 bits
    pixel_spacing: bool = True  # pixels that a file says are not square are made so
    clip_outliers: bool = True  # a few extreme pixels do not set the range of an image of over 8 bits
    transparent: Literal["auto", "black", "white"] = "auto"  # what shows through; auto is white in a bright image

    def preparation(self) -> dict[str, Any]:
        """These keys alone, of settings that have more."""
        return self.model_dump(mode="json", include=set(Preparation.model_fields))


def for_card(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What a model's card keeps of its cohort's settings, beside `cohort_size`."""
    return {key: settings[key] for key in Preparation.model_fields if key in settings and key != "image_size"}


def of_model(card: Mapping[str, Any]) -> Preparation:
    return parse(Preparation, for_card(card) | {"image_size": card["cohort_size"]}, "the model's card")
