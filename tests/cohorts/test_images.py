import gzip
import io
import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from fairtrial.cohorts.images import pictures
from fairtrial.cohorts.images.preparation import Preparation, of_model
from fairtrial.storage import migrations


def decode(content, size, **settings):
    return pictures.decode(content, Preparation(**settings), size)


def squared(content, size, **settings):
    return pictures.square(decode(content, size, **settings), Preparation(**settings), size)[..., 0]


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def dicom(values, kind=np.uint16, photometric="MONOCHROME2", **tags):
    pixels, data = np.array(values if isinstance(values, np.ndarray) else [values], kind), pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    data.update(tags)
    data.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def lookup_table(first, values, bits=16, packed=None):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), first, bits])
    item.add_new("LUTData", *(("OW", np.array(values, packed).tobytes()) if packed else ("US", values)))
    return [item]


def items(**tags):
    (item := pydicom.Dataset()).update(tags)
    return [item]


def tiff(*pages, **options):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        for page in pages:
            writer.write(page, subfiletype=int(page.size < max(one.size for one in pages)), **options)
    return buffer.getvalue()


def npy(pixels):
    np.save(buffer := io.BytesIO(), pixels)
    return buffer.getvalue()


def nifti(voxels, zooms=(1, 1, 1)):
    return nibabel.Nifti1Image(np.array(voxels, np.int16), np.diag([*zooms, 1])).to_bytes()


def compressed(syntax, encode, bits):
    """A ramp from black to white."""
    data = pydicom.dcmread(io.BytesIO(dicom([0])))
    data.set_pixel_data(
        pixels := np.tile(np.linspace(0, 2**bits - 1, 16).astype(np.uint16), (16, 1)), "MONOCHROME2", bits
    )
    data.PixelData, data.file_meta.TransferSyntaxUID = pydicom.encaps.encapsulate([encode(pixels)]), syntax
    data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
    data.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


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
        (dicom([0, 1, 9], VOILUTSequence=lookup_table(0, [0, 819, 4095], 12)), [0, 51, 255]),
        (dicom([0, 400, 699], VOILUTSequence=lookup_table(100, [n // 3 for n in range(600)], 8, "u1")), [0, 100, 199]),
        (
            dicom([-9, -1, 0], np.int16, VOILUTSequence=lookup_table(2**16 - 2, [0, 13107, 65535], 16, "<u2")),
            [0, 51, 255],
        ),
        (dicom([0, 1, 2], ModalityLUTSequence=lookup_table(0, [4000, 800, 0], 12)), [255, 51, 0]),
        (dicom([0, 50, 100], WindowCenter=50, WindowWidth=100, VOILUTFunction="SIGMOID"), [30, 128, 225]),
        (dicom([0, 1, 5], WindowCenter=2.5, WindowWidth=5, VOILUTFunction="LINEAR_EXACT"), [0, 51, 255]),
        (dicom([4, 5], WindowCenter=5, WindowWidth=1), [0, 255]),
        (dicom([0, 1, 5], WindowCenter=0, WindowWidth=0), [0, 51, 255]),
        (dicom([0, 1, 5], WindowWidth=400, RescaleSlope=None, RescaleIntercept=None), [0, 51, 255]),
        (dicom([0, 1, 5], PresentationLUTShape="INVERSE"), [255, 204, 0]),
        (dicom([0, 1, 5], PresentationLUTShape="INVERSE", photometric="MONOCHROME1"), [255, 204, 0]),
        (dicom([10, 11, 15, 4000, 4095], PixelPaddingValue=4095, PixelPaddingRangeLimit=4000), [0, 51, 255, 0, 0]),
        (dicom([0, 1], np.uint8, BitsStored=1, HighBit=0), [0, 255]),
        (
            dicom(
                [1000, 1051],
                SharedFunctionalGroupsSequence=items(FrameVOILUTSequence=items(WindowCenter=128, WindowWidth=256)),
                PerFrameFunctionalGroupsSequence=items(
                    PixelValueTransformationSequence=items(RescaleSlope=1, RescaleIntercept=-1000)
                ),
            ),
            [0, 51],
        ),
        (imagecodecs.png_encode(np.dstack([np.asarray(DEEP)] * 3)), [0, 51, 255]),
        (tiff(np.dstack([np.asarray(DEEP), *[np.full((1, 3), 1000, np.uint16)] * 2]), photometric="rgb"), [0, 51, 255]),
        (tiff(np.asarray(DEEP), photometric="miniswhite"), [255, 204, 0]),
        (tiff(np.array([[0, 55]], np.uint8), photometric="miniswhite"), [255, 200]),
        (tiff(np.array([[7]], np.uint8), np.array([[1, 2]], np.uint8)), [1, 2]),
        (tiff(np.asarray(DEEP), np.array([[7]], np.uint16)), [0, 51, 255]),
        (npy(np.asarray(DEEP).repeat(2, 0)), [0, 51, 255]),
        (npy(np.full((3, 2, 2), 9, np.uint8)), [9, 9]),
        (npy(np.array([[[0.0], [0.2], [1.0]]] * 2)), [0, 51, 255]),
        # The patient's right is on the left, whichever way the file stores it.
        (nifti([[5, 5], [1, 1], [0, 0]]), [0, 51, 255]),
        (gzip.compress(nifti([[[0], [0]], [[1], [1]], [[5], [5]]], (-1, 1, 1)), mtime=0), [0, 51, 255]),
        (tiff(np.full((16, 16, 3), 77, np.uint8), compression="jpeg2000", tile=(16, 16)), [77] * 16),
        (saved(ORANGE, "WEBP", lossless=True), [255]),
        (dicom([[200, 0, 0], [9, 9, 9]], np.uint8, "RGB"), [200, 9]),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_grey_levels(content, reds):
    assert np.asarray(decode(content, 8))[0, :, 0].tolist() == reds


@pytest.mark.parametrize(
    ("syntax", "encode", "bits"),
    [
        (
            pydicom.uid.JPEGLosslessSV1,
            lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16),
            16,
        ),
        (pydicom.uid.JPEGExtended12Bit, lambda pixels: imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12), 12),
        (pydicom.uid.JPEGLSLossless, imagecodecs.jpegls_encode, 16),
        (pydicom.uid.JPEG2000Lossless, lambda pixels: imagecodecs.jpeg2k_encode(pixels, 0, codecformat="j2k"), 16),
    ],
)
def test_everyday_compressions_are_decoded(syntax, encode, bits):
    assert np.asarray(decode(compressed(syntax, encode, bits), 8))[0, :, 0] == pytest.approx(np.arange(16) * 17, abs=1)


@pytest.mark.parametrize("content", [dicom([1000, 2000, 6000], WindowCenter=0, WindowWidth=9), saved(DEEP, "PNG")])
def test_a_cohorts_window_replaces_the_files_own(content):
    assert np.asarray(decode(content, 8, window={"center": 2077, "width": 256}))[0, :, 0].tolist() == [0, 51, 255]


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
        (nifti(np.zeros((4, 5, 6))), "4 frames"),
        (gzip.compress(b"<html>", mtime=0), "no NIfTI"),
        (npy(np.zeros((5, 5, 5))), "not one grey or RGB image"),
        (npy(np.array([[{}]])), "allow_pickle"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_what_is_no_single_whole_picture_is_refused(content, message):
    with pytest.raises((ValueError, OSError), match=message):
        decode(content, 8)


WIDE = np.full((8, 24), 100, np.uint8)
WIDE[:, :4] = 250  # a finding at the edge


def test_a_wide_image_is_kept_whole_and_in_proportion():
    content = saved(Image.fromarray(WIDE), "PNG")
    padded = squared(content, 24)
    assert (padded[8:16] == WIDE).all() and not padded[:8].any() and not padded[16:].any()
    assert (squared(content, 24, fit="stretch") == WIDE[0]).all()
    assert (squared(content, 8, fit="crop") == 100).all()


@pytest.mark.parametrize(
    "content",
    [
        dicom(WIDE, np.uint8, PixelSpacing=[1.5, 0.5]),
        dicom(WIDE, np.uint8, ImagerPixelSpacing=[0.3, 0.1]),
        dicom(WIDE, np.uint8, PixelAspectRatio=[3, 1], PixelSpacing=[0, 0]),
        dicom(WIDE, np.uint8, SharedFunctionalGroupsSequence=items(PixelMeasuresSequence=items(PixelSpacing=[3, 1]))),
        nifti(WIDE.T[::-1], (1, 3, 1)),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_pixels_that_are_not_square_are_made_so(content, fit):
    whole = squared(content, 24, fit=fit)
    assert (whole[:, :4] >= 250).all() and (whole[:, 4:] <= 100).all()
    assert squared(content, 24, fit=fit, pixel_spacing=False)[0].max() <= 100


RAMP = np.tile(np.linspace(1000, 1255, 64).astype(np.uint16), (64, 1))
HOT = RAMP.copy()
HOT[0, 0] = 4095


@pytest.mark.parametrize("save", [dicom, lambda pixels: saved(Image.fromarray(pixels), "PNG"), npy])
def test_a_hot_pixel_costs_few_grey_levels_and_other_images_are_unchanged(save):
    assert np.asarray(decode(save(HOT), 8))[1, -1, 0] == 204
    assert np.asarray(decode(save(HOT), 8, clip_outliers=False))[1, -1, 0] == 21
    assert decode(save(RAMP), 8) == decode(save(RAMP), 8, clip_outliers=False)


@pytest.mark.parametrize(
    ("tissue", "settings", "filled"), [(230, {}, 255), (90, {}, 0), (230, {"transparent": "black"}, 0)]
)
def test_transparent_parts_take_the_colour_of_the_surround(tissue, settings, filled):
    pixels = np.array([[[tissue, tissue, tissue, 255], [0, 0, 0, 0]]], np.uint8)
    assert np.asarray(decode(saved(Image.fromarray(pixels), "PNG"), 8, **settings))[0, :, 0].tolist() == [
        tissue,
        filled,
    ]


def test_a_model_whose_card_does_not_say_prepares_images_as_the_first_releases_did():
    card = migrations.model_card({"cohort_size": 8, "window": None, "settings": {}}, 1)
    first = {"fit": "crop", "pixel_spacing": False, "clip_outliers": False, "transparent": "black"}
    assert of_model(card) == Preparation(image_size=8, **first)
    assert of_model(migrations.model_card(card | {"fit": "pad"}, 2)).fit == "pad"
