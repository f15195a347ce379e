"""Decode one image file into 8-bit RGB, and fit it to a cohort's square."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from fairtrial.cohorts.images import arrays
from fairtrial.cohorts.images.grey import own_range, scaled, windowed
from fairtrial.cohorts.images.preparation import Preparation

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "PPM", "GIF")
KINDS = "JPEG, PNG, TIFF, BMP, WebP, JPEG 2000, PGM, GIF, DICOM, NIfTI or NumPy"
BICUBIC = Image.Resampling.BICUBIC
BRIGHT = 150  # a mean grey level
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BARE_DICOM = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # how a file without a preamble starts
_ORIENTATION = 0x0112


def decode(content: bytes, preparation: Preparation, least_side: int) -> Image.Image:
    """The whole picture. The content tells the format, not the name. A file that is no single, whole picture raises.

    Its `info` may hold `pixel_aspect`, a pixel's height over its width; `size`, if decoding shrank it;
    `transparent`, the colour that fills its transparent parts; and `mapped`, if its values were mapped to 8 bits.
    """
    if content[128:132] == b"DICM" or content[:2] in _BARE_DICOM:
        from fairtrial.cohorts.images import dicom  # slow to import

        found = dicom.read(content)
        _check(found.Columns, found.Rows, dicom.frames(found))
        return _with(dicom.picture(found, preparation), pixel_aspect=dicom.pixel_aspect(found), mapped="dicom")
    if content[:4] in _TIFF:
        return _tiff(content, preparation)
    if arrays.is_array(content):
        pixels, aspect = arrays.read(content, _check)
        return _with(_from_array(pixels, preparation), pixel_aspect=aspect)
    image = _open(content)
    # A camera's JPEG may hold a second, small frame.
    _check(*image.size, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    if image.format == "PNG" and content[24] == 16 and image.mode in ("RGB", "RGBA", "LA"):
        import imagecodecs  # Pillow would keep only the high byte

        pixels = imagecodecs.png_decode(content)
        return _upright(_from_array(pixels, preparation), image.getexif().get(_ORIENTATION, 1))
    # As it will be shown: from 5 up, an orientation turns the image on its side.
    size = image.size[::-1] if image.getexif().get(_ORIENTATION, 1) in (5, 6, 7, 8) else image.size
    image.draft("RGB", (2 * least_side,) * 2)  # a large JPEG decodes several times faster at a fraction of its size
    return _with(_as_rgb(image, preparation), size=size)


def _with(image: Image.Image, **info: Any) -> Image.Image:
    image.info.update(info)
    return image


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


def _as_rgb(image: Image.Image, preparation: Preparation) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)  # which also decodes it
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        return _from_array(np.asarray(image), preparation)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image.convert("RGBA")
    opaque = np.asarray(image.getchannel("A")) > 0
    colour = preparation.transparent
    if colour == "auto":  # the glass of a slide is white, and the surround of a film or a fundus black
        colour = "white" if opaque.any() and np.asarray(image.convert("L"))[opaque].mean() > BRIGHT else "black"
    filled = Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")
    return filled if opaque.all() else _with(filled, transparent=colour)


def _from_array(pixels: np.ndarray, preparation: Preparation) -> Image.Image:
    """Of over 8 bits, most files use only some. All channels share one stretch, which keeps the hues."""
    if pixels.dtype == np.uint8:
        return _as_rgb(Image.fromarray(pixels), preparation)
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        alpha = pixels[..., -1] / np.float32(np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1)
        if preparation.transparent == "black":
            return _from_array(pixels[..., :-1] * alpha[..., None], preparation)
        image = _from_array(pixels[..., :-1], preparation)
        image.putalpha(scaled(alpha, 0, 1).convert("L"))
        return _as_rgb(image, preparation)
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    if (window := preparation.window) and pixels.ndim == 2:
        return windowed(pixels, (window.center, window.width))
    return scaled(pixels, *own_range(pixels, clip_outliers=preparation.clip_outliers))


def _tiff(content: bytes, preparation: Preparation) -> Image.Image:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        pages: list[Any] = list(file.pages)
        pictures = [page for page in pages if not page.is_reduced and not page.is_mask] or pages
        if not pictures:
            raise ValueError("it is a TIFF file without an image")
        page = pictures[0]
        _check(page.imagewidth, page.imagelength, len(pictures) * page.imagedepth)
        if page.bitspersample in (1, 2, 4, 8) and page.compression in TiffImagePlugin.COMPRESSION_INFO:
            image = _open(content)
            image.seek(pages.index(page))
            return _as_rgb(image, preparation)
        if page.photometric not in (0, 1, 2) or page.samplesperpixel > (4 if page.photometric == 2 else 2):
            raise ValueError("a TIFF of over 8 bits, or with this compression, must be grey or RGB")
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
        image = _upright(_from_array(pixels, preparation), int(page.tags.valueof(_ORIENTATION, 1)))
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


def true_shape(image: Image.Image, preparation: Preparation) -> tuple[float, float]:
    """Its width and height, in units of a pixel's width."""
    aspect = image.info.get("pixel_aspect", 1.0) if preparation.pixel_spacing else 1.0
    return image.width, image.height * aspect


def square(image: Image.Image, preparation: Preparation, size: int) -> np.ndarray:
    """At `size` pixels, by bicubic resampling: (size, size, 3) uint8."""
    width, height = true_shape(image, preparation)
    if preparation.fit == "crop" and height == image.height:
        return np.asarray(ImageOps.fit(image, (size, size), BICUBIC))
    if preparation.fit == "crop":
        # The central square, in the file's own pixels.
        across, down = image.width * min(1, height / width), image.height * min(1, width / height)
        left, top = (image.width - across) / 2, (image.height - down) / 2
        return np.asarray(image.resize((size, size), BICUBIC, (left, top, left + across, top + down)))
    if preparation.fit == "stretch":
        width = height
    across, down = (max(1, round(size * side / max(width, height))) for side in (width, height))
    padded = Image.new("RGB", (size, size))
    padded.paste(image.resize((across, down), BICUBIC), ((size - across) // 2, (size - down) // 2))
    return np.asarray(padded)
