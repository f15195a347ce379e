"""A DICOM file's picture, by the grey pipeline of PS3.3 C.11: modality, then values of interest, then polarity."""

import io
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pydicom
from PIL import Image, ImageOps
from pydicom.datadict import keyword_dict
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from fairtrial.cohorts.images import dicom_codecs
from fairtrial.cohorts.images.grey import own_range, scaled, windowed
from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest

dicom_codecs.register()
# Of the many faults that it mends or passes over, such as an age written 43. It would warn for each of 100,000 files.
warnings.filterwarnings("ignore", module="pydicom")


def read(content: bytes) -> Any:
    """The data set, with its pixels still encoded."""
    dicom = pydicom.dcmread(io.BytesIO(content), force=True)
    if "Rows" not in dicom:
        raise ValueError("it is a DICOM file without an image")
    if "TransferSyntaxUID" not in dicom.file_meta:
        implicit, little = dicom.original_encoding
        explicit = pydicom.uid.ExplicitVRLittleEndian if little else pydicom.uid.ExplicitVRBigEndian
        dicom.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if implicit else explicit
    return dicom


def frames(dicom: Any) -> int:
    return int(_number(dicom, "NumberOfFrames") or 1)


def picture(dicom: Any, preparation: Preparation) -> Image.Image:
    """A `window` of the preparation takes the place of the file's own."""
    pixels = dicom.pixel_array
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(pixels, dicom)[..., :3]
        return scaled(colours, 0, 255 if colours.max() < 256 else 65535)
    if pixels.ndim == 3:
        return scaled(pixels, 0, 2**dicom.BitsStored - 1)
    values, shown = _modality(pixels, dicom), _holder(dicom, "FrameVOILUTSequence")
    window = preparation.window
    image = windowed(values, (window.center, window.width)) if window else _values_of_interest(values, shown, dicom)
    padding = None
    if image is None and values is pixels and pixels.dtype == np.uint8:
        image = (
            Image.fromarray(pixels).convert("RGB")
            if dicom.BitsStored == 8
            else scaled(pixels, 0, 2**dicom.BitsStored - 1)
        )
    elif image is None:
        padding = _padding(pixels, dicom)
        inside = values if padding is None else values[~padding]
        image = scaled(values, *own_range(inside, clip_outliers=preparation.clip_outliers))
    # MONOCHROME1 goes with INVERSE, and the two together invert once.
    if dicom.PhotometricInterpretation == "MONOCHROME1" or dicom.get("PresentationLUTShape") == "INVERSE":
        image = ImageOps.invert(image)
    if padding is not None:
        image.paste("black", mask=Image.fromarray(padding))
    return image


def pixel_aspect(dicom: Any) -> float:
    """A pixel's height over its width. Each of these tags gives the vertical measure first."""
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio"):
        with suppress(TypeError, ValueError):
            height, width = map(float, _holder(dicom, "PixelMeasuresSequence").get(keyword) or dicom.get(keyword))
            if 0 < height < np.inf and 0 < width < np.inf:
                return height / width
    return 1.0


def _holder(dicom: Any, sequence: str) -> Any:
    """Where an enhanced image keeps what others have at the top level."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dicom.get(groups) and dicom.get(groups)[0].get(sequence):
            return dicom.get(groups)[0].get(sequence)[0]
    return dicom


def _number(holder: Any, keyword: str) -> float | None:
    """The first value. A tag that is empty, or no finite number, counts as absent."""
    try:
        value = holder.get(keyword)
        number = float(value[0] if isinstance(value, MultiValue | list) else value)
    except (TypeError, ValueError, IndexError):
        return None
    return number if np.isfinite(number) else None


def _modality(pixels: np.ndarray, dicom: Any) -> np.ndarray:
    """The pixels themselves, if nothing is to be done."""
    holder = _holder(dicom, "PixelValueTransformationSequence")
    if found := _looked_up(pixels, holder.get("ModalityLUTSequence"), dicom, signed=pixels.dtype.kind == "i"):
        return found[0]
    slope, intercept = _number(holder, "RescaleSlope") or 1, _number(holder, "RescaleIntercept") or 0
    return pixels if (slope, intercept) == (1, 0) else pixels * slope + intercept


def _values_of_interest(values: np.ndarray, holder: Any, dicom: Any) -> Image.Image | None:
    """By the file's first table, or else by its first window. None if it has neither in a usable form."""
    signed = dicom.get("PixelRepresentation") == 1 or (_number(dicom, "RescaleIntercept") or 0) < 0
    if found := _looked_up(
        values, holder.get("VOILUTSequence"), dicom, signed=signed and "ModalityLUTSequence" not in dicom
    ):
        return scaled(found[0], 0, found[1])
    centre, width = _number(holder, "WindowCenter"), _number(holder, "WindowWidth")
    function = str(holder.get("VOILUTFunction") or "LINEAR").upper()
    if centre is None or width is None or width <= 0:
        return None
    # LINEAR is defined for whole numbers, from a width of 1. For fractions, the exact form is what was meant.
    fractions = width < 1 or "PixelData" not in dicom
    return windowed(values, (centre, width), "LINEAR_EXACT" if fractions and function != "SIGMOID" else function)


def _looked_up(values: np.ndarray, sequence: Any, dicom: Any, *, signed: bool) -> tuple[np.ndarray, int] | None:
    """The first table's output, and the output that stands for white."""
    if not sequence or not sequence[0].get("LUTDescriptor") or sequence[0].get("LUTData") in (None, b""):
        return None
    (count, first, bits), data = sequence[0].LUTDescriptor, sequence[0].LUTData
    count = count % 2**16 or 2**16
    first = _as_signed(first) if signed else first
    if isinstance(data, bytes):
        words = "<u2" if dicom.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        table = np.frombuffer(data, np.uint8 if len(data) < 2 * count and bits <= 8 else words)[:count]
    else:
        table = np.atleast_1d(np.array(data)).astype(np.uint16)
        table = table.astype("<u2").view(np.uint8)[:count] if len(table) < count and bits <= 8 else table
    places = np.rint(values.astype(np.float64) - first).clip(0, len(table) - 1).astype(np.intp)
    # Many tables declare 16 bits and use fewer, or the reverse. Their own largest entry is then white.
    return table[places], 2**bits - 1 if int(table.max()).bit_length() == bits else int(table.max())


def _padding(pixels: np.ndarray, dicom: Any) -> np.ndarray | None:
    """Which pixels lie outside the picture, if some do and some do not."""
    ends = [end for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit") if (end := _number(dicom, tag)) is not None]
    if not ends:
        return None
    ends = list(map(_as_signed, ends)) if pixels.dtype.kind == "i" else ends
    padding = (pixels >= min(ends)) & (pixels <= max(ends))
    return padding if padding.any() and not padding.all() else None


def _as_signed(value: float) -> float:
    """Such tags are often written unsigned, though the pixels are signed."""
    return value - 2**16 if value >= 2**15 else value


def require_keywords(keywords: list[str]) -> None:
    if unknown := [keyword for keyword in keywords if keyword not in keyword_dict]:
        raise UserError(f"DICOM has no keyword '{unknown[0]}' ({suggest(unknown[0], keyword_dict, listing=False)})")


def tags(file: str, keywords: list[str]) -> list[str]:
    """Their values as text, with "" for one that is absent, and for all if the file is no DICOM file."""
    try:
        dicom = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=keywords)
        return [str(dicom.get(keyword) or "").strip() for keyword in keywords]
    except Exception:  # decoding reports it
        return [""] * len(keywords)
