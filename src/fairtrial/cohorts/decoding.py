"""Decode a cohort's images into its array, on threads and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.cohorts.array_files import appending
from fairtrial.cohorts.cohort import DOUBTFUL, GREY_LEVELS, HEIGHT, IMAGES, THUMBNAILS, WIDTH, image_hash
from fairtrial.cohorts.images import copies, pictures
from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.machine import image_threads
from fairtrial.config.remarks import Remark, Remarks

T = TypeVar("T")
PLAINNESS = "image plainness"  # a column of the cases; the name of an attribute has no space
CHUNK = 256  # results that may wait in memory


class Decoded(NamedTuple):
    found: dict[str, Any]
    pixels: np.ndarray | None = None  # if the file is readable
    thumbnail: np.ndarray | None = None


Decode = Callable[[str], Decoded]


def each(title: str, work: Callable[[str], T], files: Sequence[str]) -> Iterator[T]:
    """`work` on each file, in order."""
    bar = tqdm(desc=title, total=len(files), unit="image", mininterval=1, delay=1)
    with ThreadPoolExecutor(image_threads()) as pool, bar:
        for start in range(0, len(files), CHUNK):
            for result in pool.map(work, files[start : start + CHUNK]):
                bar.update()
                yield result


def read_tags(files: pd.Series, keywords: list[str]) -> pd.DataFrame:
    """A column of text for each DICOM keyword."""
    from fairtrial.cohorts.images import dicom  # slow to import

    dicom.require_keywords(keywords)
    present = files[files != ""]
    values = each("tags", lambda file: dicom.tags(file, keywords), present.tolist())
    return pd.DataFrame(values, present.index, keywords, str).reindex(files.index, fill_value="")


def decoder(source: Source, preparation: Preparation, estimators: Sequence[str] = ()) -> Decode:
    least_side = preparation.image_size
    if estimators:
        from fairtrial.cohorts.images import tone  # the light install has no OpenCV

        least_side = max(least_side, tone.SIZE)
    if source.decode_array and preparation.window:
        raise UserError("`window` is for image files, and this data set holds arrays")
    skin = preparation.model_copy(update={"fit": "crop"})  # black bars are no skin

    def decode(file: str) -> Decoded:
        try:
            image = source.picture(file, preparation, least_side)
        except Exception as error:  # each decoder has failures of its own
            return Decoded({"unreadable": f"{file} is not a readable image: {error}"})
        pixels = pictures.square(image, preparation, preparation.image_size)
        width, height = image.info.get("size", image.size)
        found: dict[str, Any] = {"unreadable": "", "image_hash": image_hash(pixels), WIDTH: width, HEIGHT: height}
        found |= {"plainness": pictures.plainness(image), "transparent": image.info.get("transparent", "")}
        found["mapped"] = _mapping(image.info.get("mapped"), preparation)
        if estimators:
            square = pictures.square(image, skin, tone.SIZE)
            found |= {f"ita_{name}": tone.ESTIMATORS[name](square) for name in estimators}
        return Decoded(found, pixels, copies.thumbnail(image))

    return decode


def _mapping(kind: str | None, preparation: Preparation) -> str:
    """How an image's values became 8 bits, as the start of a sentence."""
    if kind is None:
        return ""
    files = "DICOM files" if kind == "dicom" else "Images of over 8 bits"
    if window := preparation.window:
        return f"{files} were mapped to 8 bits by a window of centre {window.center:g} and width {window.width:g}"
    own = "their own lookup table or window, or else by their range" if kind == "dicom" else "their range"
    return f"{files} were mapped to 8 bits by {own}"


def decode_all(cases: pd.DataFrame, decode: Decode, size: int, out: Path, remarks: Remarks) -> pd.DataFrame:
    """Write the readable images in order. For each case: `image_hash`, its size and tone angles, or `unreadable`."""
    rows = []
    out.mkdir(parents=True, exist_ok=True)
    with (
        appending(out / IMAGES, np.uint8, (len(cases), size, size, 3)) as add_image,
        appending(out / THUMBNAILS, np.float16, (len(cases), copies.SIDE, copies.SIDE)) as add_thumbnail,
    ):
        for row, pixels, thumbnail in each("decoding", decode, cases["file"].tolist()):
            rows.append(row)
            if pixels is not None and thumbnail is not None:
                add_image(pixels)
                add_thumbnail(thumbnail)
    columns = dict.fromkeys(
        ["unreadable", "image_hash", "plainness", "transparent", "mapped", *chain.from_iterable(rows)]
    )
    decoded = pd.DataFrame(rows, cases.index, list(columns))
    remarks += _doubts(decoded, cases["case"])
    for how, count in decoded["mapped"].value_counts().drop("", errors="ignore").items():
        remarks.append(Remark(GREY_LEVELS, f"{how}, in {count:,} of {len(decoded):,} cases."))
    if "row" in cases:
        decoded["unreadable"] = (cases["row"] + ": " + decoded["unreadable"]).where(decoded["unreadable"] != "", "")
    return decoded.drop(columns=["transparent", "mapped"]).rename(columns={"plainness": PLAINNESS})


def _doubts(decoded: pd.DataFrame, names: pd.Series) -> Iterator[Remark]:
    for kind, words in (("flat", "nearly flat"), ("two-level", "with two grey levels, as masks do")):
        if len(found := names[decoded["plainness"] == kind]):
            text = f"Doubtful images: {len(found):,} of {len(names):,} came out {words}."
            yield Remark(DOUBTFUL, f"{text} `fairtrial check --sheets` shows them.")
            yield Remark.local(f"One image that came out {words.partition(',')[0]} is {found.iloc[0]}.")
    for colour in ("black", "white"):
        if count := (decoded["transparent"] == colour).sum():
            yield Remark.note(f"{count:,} of {len(names):,} images have transparent parts, which are now {colour}.")
