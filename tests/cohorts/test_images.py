import io
import struct
import zlib

import numpy as np
import pydicom
import pytest
from PIL import Image

from fairtrial.cohorts.images import decode


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def dicom(values, kind=np.uint16, photometric="MONOCHROME2", **tags):
    pixels, data = np.array([values], kind), pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    data.update(tags)
    data.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def lookup_table(first, values):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), first, 16])
    item.add_new("LUTData", "US", values)
    return [item]


DEEP = Image.fromarray(np.array([[1000, 2000, 6000]], np.uint16))
ORANGE = Image.new("RGB", (1, 1), (255, 128, 0))


@pytest.mark.parametrize(
    ("content", "reds"),
    [
        (saved(DEEP, "PNG"), [0, 51, 255]),
        (saved(DEEP, "TIFF"), [0, 51, 255]),
        (saved(Image.fromarray(np.array([[-1, 0, 4]], np.float32)), "TIFF"), [0, 51, 255]),
        (saved(Image.fromarray(np.array([[[200, 0, 0, a] for a in (0, 51, 255)]], np.uint8)), "PNG"), [0, 40, 200]),
        (saved(ORANGE.quantize(), "PNG", transparency=0), [0]),
        (dicom([1000, 2000, 6000]), [0, 51, 255]),
        (dicom([1000, 2000, 6000])[132:], [0, 51, 255]),
        (dicom([1000, 2000, 6000], photometric="MONOCHROME1"), [255, 204, 0]),
        (dicom([10, 20], np.uint8), [10, 20]),
        (dicom([-1000, 0, 4000], np.int16), [0, 51, 255]),
        (dicom([1000, 2000, 6000], RescaleSlope=-1, RescaleIntercept=0), [255, 204, 0]),
        # Hounsfield units -1024, 0 and 51 under a window from 0 to 255.
        (dicom([0, 1024, 1075], RescaleSlope=1, RescaleIntercept=-1024, WindowCenter=128, WindowWidth=256), [0, 0, 51]),
        (dicom([100, 200], WindowCenter=[128, 9], WindowWidth=[256, 9], photometric="MONOCHROME1"), [155, 55]),
        (dicom([0, 11, 99], VOILUTSequence=lookup_table(10, [0, 200, 1000])), [0, 51, 255]),
        (dicom([[200, 0, 0], [9, 9, 9]], np.uint8, "RGB"), [200, 9]),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_grey_levels(content, reds):
    assert np.asarray(decode(content, 8))[0, :, 0].tolist() == reds


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("RGBA", "TIFF")])
def test_colours_survive_each_mode(mode, kind):
    image = ORANGE.quantize() if mode == "P" else ORANGE.convert(mode)
    assert np.asarray(decode(saved(image, kind), 8))[0, 0].tolist() == pytest.approx([255, 128, 0], abs=2)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation_is_applied(kind):
    pixels, exif = np.zeros((16, 32), np.uint8), Image.Exif()
    pixels[:, :16], exif[0x0112] = 255, 6  # the left half belongs on top
    upright = np.asarray(decode(saved(Image.fromarray(pixels), kind, exif=exif), 32))[..., 0]
    assert upright.shape == (32, 16) and upright[:16].min() > 250 and upright[16:].max() < 5


def huge_png(side):
    """A header alone, so only a refusal that decodes nothing can name the limit."""
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (huge_png(9000), "limit is 80,000,000"),
        (huge_png(100_000), "80,000,000 pixels, the limit"),
        (dicom([1, 2], Rows=60_000, Columns=60_000), "limit is 80,000,000"),
        (dicom([1, 2], NumberOfFrames=2), "2 frames"),
        (saved(ORANGE, "TIFF", save_all=True, append_images=[ORANGE]), "2 frames"),
        (saved(Image.fromarray(np.array([[np.nan]], np.float32)), "TIFF"), "not numbers"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:-500], "truncated"),
        (b"<html>", "no JPEG"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_what_is_no_single_whole_picture_is_refused(content, message):
    with pytest.raises((ValueError, OSError), match=message):
        decode(content, 8)
