"""Decode one image file into 8-bit RGB, and cut it to a cohort's square."""

import hashlib
import io
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom")


def decode(content: bytes, size: int) -> Image.Image:
    """The content tells the format, not the name. A file that is no single, whole picture raises."""
    if content[128:132] == b"DICM":
        return _dicom(content)
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        if content[:2] in (b"\x02\x00", b"\x08\x00"):  # DICOM without its preamble
            return _dicom(content)
        raise ValueError("it is no JPEG, PNG, TIFF, BMP or DICOM file") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"it has over {MAX_PIXELS:,} pixels, the limit") from None
    # A camera's JPEG may hold a second, small frame.
    _check(*image.size, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    image.draft("RGB", (2 * size, 2 * size))  # a large JPEG decodes several times faster at a fraction of its size
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        return _scaled(np.asarray(upright))
    if upright.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", upright.size, "black"), upright.convert("RGBA")).convert("RGB")
    return upright.convert("RGB")


def _check(width: int, height: int, frames: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width:,} x {height:,} pixels, and the limit is {MAX_PIXELS:,}")
    if frames > 1:
        raise ValueError(f"it has {frames} frames: save the one that is meant as a file of its own")


def _dicom(content: bytes) -> Image.Image:
    import pydicom
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    dicom = pydicom.dcmread(io.BytesIO(content), force=True)
    if "Rows" not in dicom:
        raise ValueError("it is a DICOM file without an image")
    _check(dicom.Columns, dicom.Rows, int(dicom.get("NumberOfFrames") or 1))
    if "TransferSyntaxUID" not in dicom.file_meta:
        dicom.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    pixels = dicom.pixel_array
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(pixels, dicom)[..., :3]
        return _scaled(colours, 0, 255 if colours.max() < 256 else 65535)
    if pixels.ndim == 3:
        return _scaled(pixels, 0, 2**dicom.BitsStored - 1)
    if dicom.get("WindowWidth") is not None or dicom.get("VOILUTSequence"):
        image = _windowed(apply_modality_lut(pixels, dicom), dicom)
    elif pixels.dtype == np.uint8:
        image = Image.fromarray(pixels).convert("RGB")
    else:
        image = _scaled(apply_modality_lut(pixels, dicom))
    return ImageOps.invert(image) if dicom.PhotometricInterpretation == "MONOCHROME1" else image


def _windowed(values: np.ndarray, dicom: Any) -> Image.Image:
    """The file's first window spans 0-255, however little of it this image uses."""
    from pydicom.pixels import apply_voi_lut

    values = np.rint(values).astype(np.int64) if dicom.get("VOILUTSequence") else values
    return _scaled(apply_voi_lut(values, dicom), *sorted(apply_voi_lut(np.array([-(2**30), 2**30]), dicom)))


def _scaled(pixels: np.ndarray, low: float | None = None, high: float | None = None) -> Image.Image:
    """Map `low` to 0 and `high` to 255. By default they are the image's own extremes."""
    if not np.isfinite(pixels).all():
        raise ValueError("it holds values that are not numbers")
    low, high = float(pixels.min() if low is None else low), float(pixels.max() if high is None else high)
    levels = (pixels.astype(np.float32) - low) * (255 / (high - low or 1))
    return Image.fromarray(np.rint(levels.clip(0, 255)).astype(np.uint8)).convert("RGB")


def square(image: Image.Image, size: int) -> np.ndarray:
    """The central square at `size` pixels, by bicubic resampling: (size, size, 3) uint8."""
    return np.asarray(ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC))


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
