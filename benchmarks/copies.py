"""How well, and how fast, are copies of images found?

`copies.py errors FOLDER [--subject REGEX]` plants copies among a folder's real images, and counts both kinds of error.
`copies.py speed FOLDER COUNT...` times the search among so many thumbnails, which are made from a folder's images.
"""

import argparse
import io
import re
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps

from fairtrial.cohorts.folder import IMAGE_SUFFIXES, Folder
from fairtrial.cohorts.images import copies, pictures
from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.cohorts.subjects import linked

PLANTED = 200  # copies of each kind
Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def resized(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """To 40 to 90% of its side, or to a square of 224 px."""
    scale = rng.uniform(0.4, 0.9)
    size = (224, 224) if rng.random() < 0.25 else (round(image.width * scale), round(image.height * scale))
    return image.resize(size, rng.choice([Image.Resampling.BILINEAR, Image.Resampling.LANCZOS]))


def recompressed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 91)))
    return Image.open(file)


def brightened(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """By a factor, or by a number of grey levels."""
    if rng.random() < 0.5:
        return ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25))
    levels = int(rng.integers(5, 31))
    return image.point(lambda level: min(level + levels, 255))


def mirrored(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.mirror(image) if rng.random() < 0.75 else ImageOps.flip(image)


def all_at_once(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return recompressed(resized(brightened(mirrored(image, rng), rng), rng), rng)


EDITS: list[Edit] = [resized, recompressed, brightened, mirrored, all_at_once]


def image_files(folder: Path) -> list[Path]:
    return [file for file in Folder(folder).files if file.suffix.lower() in IMAGE_SUFFIXES]


def picture(file: Path) -> Image.Image:
    return pictures.decode(file.read_bytes(), Preparation(), 224)


def errors(folder: Path, pattern: str | None) -> None:
    files, rng = image_files(folder), np.random.default_rng(1)
    subjects = pd.Series([re.findall(pattern, file.name)[0] if pattern else file.name for file in files])
    originals = np.stack([copies.thumbnail(picture(file)) for file in files])
    joined = subjects.groupby(linked(subjects, copies.pairs(originals))).transform("nunique") > 1
    count, total = subjects[joined].nunique(), subjects.nunique()
    print(f"{len(files):,} images; {count:,} of {total:,} subjects are joined to another, {count / total:.2%}")
    for edit in EDITS:
        rows = rng.choice(len(files), PLANTED, replace=False)
        planted = np.stack([copies.thumbnail(edit(picture(files[row]), rng)) for row in rows])
        names = pd.Series(np.arange(len(files) + PLANTED))
        sets = linked(names, copies.pairs(np.concatenate([originals, planted]))).to_numpy()
        print(f"{edit.__name__}: {(sets[rows] == sets[len(files) :]).mean():.1%} of {PLANTED} are found")


def speed(folder: Path, counts: list[int]) -> None:
    """A blend of four real images is as alike to another as real ones are, or more. Every hundredth is a copy."""
    rng = np.random.default_rng(0)
    real = np.stack([copies.thumbnail(picture(file)) for file in image_files(folder)[:2000]]).astype(np.float32)
    for count in counts:
        thumbnails = np.empty((count, copies.SIDE, copies.SIDE), np.float16)
        for row in range(count):
            blend = real[rng.choice(len(real), 4)].mean(axis=0)
            thumbnails[row] = 0.9 * thumbnails[row - 50, :, ::-1] if row % 100 == 99 else blend
        started = time.perf_counter()
        pairs = copies.pairs(thumbnails)
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        found = np.sum((pairs[:, 0] % 100 == 99) & (pairs[:, 0] - pairs[:, 1] == 50))
        print(f"{count:,} images: {seconds:.1f} s, {peak:.2f} GB; {found:,} of {count // 100:,} copies are found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["errors", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("counts", type=int, nargs="*")
    parser.add_argument("--subject", help="finds the patient in a file's name; by default each file is its own")
    options = parser.parse_args()
    if options.what == "errors":
        errors(options.folder, options.subject)
    else:
        speed(options.folder, options.counts)


if __name__ == "__main__":
    main()
