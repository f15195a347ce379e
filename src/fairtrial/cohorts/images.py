"""Decode one image file into 8-bit RGB, and cut it to a cohort's square."""

import hashlib
import io

import numpy as np
from PIL import Image, ImageOps


def decode(content: bytes, size: int) -> Image.Image:
    image = Image.open(io.BytesIO(content))
    image.draft("RGB", (2 * size, 2 * size))  # a large JPEG decodes several times faster at a fraction of its size
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        return stretch(np.asarray(upright))
    return upright.convert("RGB")


def decode_dicom(content: bytes, size: int) -> Image.Image:
    import pydicom
    from pydicom.pixels import apply_modality_lut, apply_voi_lut

    dicom = pydicom.dcmread(io.BytesIO(content))
    pixels = dicom.pixel_array
    if pixels.dtype == np.uint8:
        image = Image.fromarray(pixels).convert("RGB")
    else:
        image = stretch(apply_voi_lut(apply_modality_lut(pixels, dicom), dicom))
    return ImageOps.invert(image) if dicom.PhotometricInterpretation == "MONOCHROME1" else image


def stretch(pixels: np.ndarray) -> Image.Image:
    """Map a deep grey image's own range to 0-255."""
    pixels = pixels.astype(np.float64) - pixels.min()
    return Image.fromarray(np.rint(pixels * 255 / (pixels.max() or 1)).astype(np.uint8)).convert("RGB")


def square(image: Image.Image, size: int) -> np.ndarray:
    """The central square at `size` pixels, by bicubic resampling: (size, size, 3) uint8."""
    return np.asarray(ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC))


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
