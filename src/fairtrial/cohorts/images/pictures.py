"""Decode one image file into 8-bit RGB, and cut it to a cohort's square."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fairtrial.cohorts.images.grey import Window, scaled, windowed

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "PPM", "GIF")
KINDS = "JPEG, PNG, TIFF, BMP, WebP, JPEG 2000, PGM, GIF or DICOM"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BARE_DICOM = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # how a file without a preamble starts
_ORIENTATION = 0x0112


def decode(content: bytes, size: int, window: Window | None = None) -> Image.Image:
    """The content tells the format, not the name. A file that is no single, whole picture raises.

    `window` is for grey DICOM and for other grey images of more than 8 bits.
    """
    if content[128:132] == b"DICM" or content[:2] in _BARE_DICOM:
        from fairtrial.cohorts.images import dicom  # slow to import

        found = dicom.read(content)
        _check(found.Columns, found.Rows, dicom.frames(found))
        return dicom.picture(found, window)
    if content[:4] in _TIFF:
        return _tiff(content, window)
    image = _open(content)
    # A camera's JPEG may hold a second, small frame.
    _check(*image.size, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    if image.format == "PNG" and content[24] == 16 and image.mode in ("RGB", "RGBA", "LA"):
        import imagecodecs  # Pillow would keep only the high byte

        return _upright(_deep(imagecodecs.png_decode(content), window), image.getexif().get(_ORIENTATION, 1))
    image.draft("RGB", (2 * size, 2 * size))  # a large JPEG decodes several times faster at a fraction of its size
    return _as_rgb(image, window)


def _open(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"it is no {KINDS} file") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"it has over {MAX_PIXELS:,} pixels, the limit") from None


def _check(width: int, height: int, frames: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width:,} x {height:,} pixels, and the limit is {MAX_PIXELS:,}")
    if frames > 1:
        raise ValueError(f"it has {frames} frames: save the one that is meant as a file of its own")


def _as_rgb(image: Image.Image, window: Window | None) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)  # which also decodes it
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        return _deep(np.asarray(image), window)
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep(pixels: np.ndarray, window: Window | None) -> Image.Image:
    """Over 8 bits, of which most files use only some. All channels share one stretch, which keeps the hues."""
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):  # laid over black
        opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1
        pixels = pixels[..., :-1] * (pixels[..., -1:] / np.float32(opaque))
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    return windowed(pixels, window) if window and pixels.ndim == 2 else scaled(pixels)


def _tiff(content: bytes, window: Window | None) -> Image.Image:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        pages: list[Any] = list(file.pages)
        pictures = [page for page in pages if not page.is_reduced and not page.is_mask] or pages
        if not pictures:
            raise ValueError("it is a TIFF file without an image")
        page = pictures[0]
        _check(page.imagewidth, page.imagelength, len(pictures) * page.imagedepth)
        if page.bitspersample in (1, 2, 4, 8):
            image = _open(content)
            image.seek(pages.index(page))
            return _as_rgb(image, window)
        if page.photometric not in (0, 1, 2) or page.samplesperpixel > (4 if page.photometric == 2 else 2):
            raise ValueError("a TIFF of over 8 bits must be grey or RGB")
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
        image = _upright(_deep(pixels, window), int(page.tags.valueof(_ORIENTATION, 1)))
        return ImageOps.invert(image) if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE else image


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    image.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(image)


def plainness(image: Image.Image) -> str:
    """`flat` or `two-level` for what is a mask, or was misread, sooner than a medical image; otherwise ""."""
    counts = image.resize((32, 32), Image.Resampling.NEAREST).convert("L").histogram()
    used = [level for level, count in enumerate(counts) if count]
    if used[-1] - used[0] < 8:
        return "flat"
    return "two-level" if len(used) == 2 or sum(counts[:4]) + sum(counts[-4:]) > 0.98 * sum(counts) else ""


def square(image: Image.Image, size: int) -> np.ndarray:
    """The central square at `size` pixels, by bicubic resampling: (size, size, 3) uint8."""
    return np.asarray(ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC))
