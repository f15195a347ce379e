"""Take an image from another cohort that has decoded the same file in the same way.

The store holds no pixels for this, only what decoding found, with the pixels' hash. They are fetched by that hash from
whichever cohort has them, and checked against it.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.cohorts import decoding
from fairtrial.cohorts.cohort import IMAGES, THUMBNAILS, image_hash
from fairtrial.cohorts.decoding import Decode, Decoded
from fairtrial.cohorts.settings import ReaderSettings
from fairtrial.storage.code import code_digest
from fairtrial.storage.digests import digest
from fairtrial.storage.store import Records

LIBRARIES = ("imagecodecs", "numpy", "opencv-python", "opencv-python-headless", "pillow", "pydicom", "tifffile")


class OtherCohorts:
    def __init__(self, folders: list[Path]) -> None:
        self.folders, self.records = folders, Records("decoded")
        self.new: dict[str, bytes] = {}

    def sparing(self, decode: Decode, checksums: Mapping[str, str], settings: ReaderSettings) -> Decode:
        """`decode` for the files that no other cohort has. `checksums` holds each file's."""
        versions = [found.version for name in LIBRARIES for found in distributions(name=name)]
        code = code_digest(Path(decoding.__file__))
        recipe = digest(settings.preparation(), settings.tone_estimators(), code, versions)
        keys = {file: digest(recipe, checksum) for file, checksum in checksums.items()}
        known = self.records.find(keys.values())
        places = self._places() if known else {}

        def reused(file: str) -> Decoded:
            found = json.loads(known.get(keys[file], b"{}"))
            with suppress(LookupError, OSError, ValueError, EOFError):  # no cohort has it, or that one has changed
                folder, row = places[found["image_hash"]]
                pixels, thumbnail = (_row(folder / name, row) for name in (IMAGES, THUMBNAILS))
                if (image_hash(pixels), image_hash(thumbnail)) == (found["image_hash"], found.pop("thumbnail_hash")):
                    return Decoded(found, pixels, thumbnail)
            decoded = decode(file)
            if decoded.thumbnail is not None:
                hashed = decoded.found | {"thumbnail_hash": image_hash(decoded.thumbnail)}
                self.new[keys[file]] = json.dumps(hashed).encode()
            return decoded

        return reused

    def save(self) -> None:
        """Call this only once it is certain that no file changed between its checksum and its decoding."""
        self.records.add(self.new)

    def _places(self) -> dict[str, tuple[Path, int]]:
        """Each image's cohort and row, by its hash."""
        places = {}
        for folder in self.folders:
            with suppress(OSError, ValueError):  # a cohort that is half written
                for row, name in enumerate(pd.read_parquet(folder / "cases.parquet")["image_hash"]):
                    places[name] = folder, row
        return places


def _row(path: Path, row: int) -> np.ndarray:
    """A copy, so that the mapping is closed again."""
    return np.array(np.load(path, mmap_mode="r")[row])
