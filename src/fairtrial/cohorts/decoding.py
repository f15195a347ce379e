"""Decode a cohort's images into its array, on threads and in bounded memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.cohorts.cohort import DOUBTFUL, create_images, image_hash
from fairtrial.cohorts.images import pictures
from fairtrial.cohorts.source import Source
from fairtrial.config.remarks import Remark, Remarks

T = TypeVar("T")
Decoded = tuple[np.ndarray | None, dict[str, Any]]  # the pixels, if the file is readable, and what was found
Decode = Callable[[str], Decoded]
CHUNK = 256  # results that may wait in memory


def each(title: str, work: Callable[[str], T], files: Sequence[str]) -> Iterator[T]:
    """`work` on each file, in order."""
    bar = tqdm(desc=title, total=len(files), unit="image", mininterval=1, delay=1)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool, bar:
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


def decoder(source: Source, size: int, estimators: Sequence[str] = ()) -> Decode:
    if estimators:
        from fairtrial.cohorts.images import tone  # the light install has no OpenCV

    def decode(file: str) -> Decoded:
        try:
            image = source.picture(file, max(size, tone.SIZE if estimators else 0))
        except Exception as error:  # each decoder has failures of its own
            return None, {"unreadable": f"{file} is not a readable image: {error}"}
        pixels = pictures.square(image, size)
        found = {"unreadable": "", "image_hash": image_hash(pixels), "plainness": pictures.plainness(image)}
        square = pictures.square(image, tone.SIZE) if estimators else pixels
        return pixels, found | {f"ita_{name}": tone.ESTIMATORS[name](square) for name in estimators}

    return decode


def decode_all(cases: pd.DataFrame, decode: Decode, size: int, out: Path, remarks: Remarks) -> pd.DataFrame:
    """Write the readable images in order. For each case: `image_hash` and tone angles, or else `unreadable`."""
    rows, written = [], 0
    start = create_images(out, len(cases), size).offset
    # Written as a file, not through the mapping, whose pages would count as this process's memory.
    with (out / "images.npy").open("r+b") as file:
        file.seek(start)
        for pixels, row in each("decoding", decode, cases["file"].tolist()):
            rows.append(row)
            if pixels is not None:
                file.write(pixels.tobytes())
                written += 1
        file.truncate()
        file.seek(0)
        # NumPy pads the header so that the first dimension can be rewritten in place.
        header = {"descr": "|u1", "fortran_order": False, "shape": (written, size, size, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        assert file.tell() == start
    columns = dict.fromkeys(["unreadable", "image_hash", "plainness", *chain.from_iterable(rows)])
    decoded = pd.DataFrame(rows, cases.index, list(columns))
    for kind, words in (("flat", "nearly flat"), ("two-level", "with two grey levels, as masks do")):
        if len(found := cases.loc[decoded["plainness"] == kind, "case"]):
            text = f"Doubtful images: {len(found):,} of {len(cases):,} came out {words}, such as {found.iloc[0]}."
            remarks.append(Remark(DOUBTFUL, f"{text} `fairtrial check --sheets` shows them."))
    if "row" in cases:
        decoded["unreadable"] = (cases["row"] + ": " + decoded["unreadable"]).where(decoded["unreadable"] != "", "")
    return decoded
