"""One 2-D image in a NumPy or NIfTI file."""

import gzip
import io
from collections.abc import Callable

import numpy as np

_NUMPY, _GZIP = b"\x93NUMPY", b"\x1f\x8b"
SizeCheck = Callable[[int, int, int], None]  # given the width, height and frames, before any pixel is read


def is_array(content: bytes) -> bool:
    return content.startswith((_NUMPY, _GZIP)) or _nifti_version(content) > 0


def read(content: bytes, check: SizeCheck) -> tuple[np.ndarray, float]:
    """Its pixels, (height, width) or (height, width, 3), and a pixel's height over its width."""
    return (_numpy(content, check), 1.0) if content.startswith(_NUMPY) else _nifti(content, check)


def _numpy(content: bytes, check: SizeCheck) -> np.ndarray:
    pixels = np.squeeze(np.load(io.BytesIO(content), allow_pickle=False))
    if pixels.ndim == 3 and pixels.shape[0] == 3 and pixels.shape[2] != 3:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.dtype.kind not in "buif" or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise ValueError(f"its {pixels.dtype} array of shape {pixels.shape} is not one grey or RGB image")
    check(pixels.shape[1], pixels.shape[0], 1)
    return pixels.astype(np.float32) if pixels.dtype.kind == "b" else pixels


def _nifti_version(start: bytes) -> int:
    return 1 if start[344:348] == b"n+1\0" else 2 if start[4:8] == b"n+2\0" else 0


def _nifti(content: bytes, check: SizeCheck) -> tuple[np.ndarray, float]:
    import nibabel

    stream = gzip.GzipFile(fileobj=io.BytesIO(content)) if content.startswith(_GZIP) else io.BytesIO(content)
    if not (version := _nifti_version(stream.read(348))):
        raise ValueError("it is compressed with gzip, and holds no NIfTI image")
    stream.seek(0)
    image = (nibabel.Nifti1Image if version == 1 else nibabel.Nifti2Image).from_stream(stream)
    sides = sorted([*image.shape, 1], reverse=True)
    check(sides[0], sides[1], int(np.prod(sides[2:])))
    # Files store their axes in any order. Canonical ones run to the right, the front and the top.
    volume = np.asanyarray(image.dataobj).reshape((*image.shape, 1, 1)[:3])
    image = nibabel.as_closest_canonical(type(image)(volume, image.affine, dtype=volume.dtype))
    (across, down) = (zoom for zoom, side in zip(image.header.get_zooms(), image.shape, strict=True) if side > 1)
    # As radiologists show it: the patient's right on the left, and the front or the top above.
    return np.ascontiguousarray(np.squeeze(image.dataobj).T[::-1, ::-1]), float(down / across)
