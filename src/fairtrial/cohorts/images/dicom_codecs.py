"""A pydicom plugin for what Pillow cannot decode: lossless and 12-bit JPEG, JPEG-LS and JPEG 2000."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

_JPEG = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1]
# pydicom asks a plugin's module for this name and for `is_available`.
DECODER_DEPENDENCIES = dict.fromkeys(
    [*_JPEG, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes], ("imagecodecs",)
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(content: bytes, runner: Any) -> bytes:
    """The samples as they are stored. pydicom then sees to their sign and colour space."""
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(content)
    elif runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(content)
    else:
        unconverted: dict[str, Any] = (
            {"colorspace": "RGB", "outcolorspace": "RGB"} if runner.samples_per_pixel == 3 else {}
        )
        pixels = imagecodecs.jpeg_decode(content, **unconverted)
    if runner.samples_per_pixel == 3:
        pixels = pixels if pixels.shape[-1] == 3 else np.moveaxis(pixels, 0, -1)
        runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


def register() -> None:
    for syntax in DECODER_DEPENDENCIES:
        if syntax not in (uid.JPEG2000MC, uid.JPEG2000MCLossless):  # pydicom has no decoder for these
            get_decoder(syntax).add_plugin("imagecodecs", (__name__, decode_frame.__name__))
