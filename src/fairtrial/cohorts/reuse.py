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
from fairtrial.cohorts.cohort import image_hash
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
        recipe = digest(settings.image_size, settings.window, settings.tone_estimators(), code, versions)
        keys = {file: digest(recipe, checksum) for file, checksum in checksums.items()}
        known = self.records.find(keys.values())
        places = self._places() if known else {}
        shape = (settings.image_size, settings.image_size, 3)

        def reused(file: str) -> Decoded:
            found = json.loads(known.get(keys[file], b"{}"))
            with suppress(KeyError, OSError, ValueError):  # no cohort has it, or that one has changed since
                path, offset = places[found["image_hash"]]
                pixels = np.fromfile(path, np.uint8, np.prod(shape), offset=offset).reshape(shape)
                if image_hash(pixels) == found["image_hash"]:
                    return pixels, found
            decoded, found = decode(file)
            if decoded is not None:
                self.new[keys[file]] = json.dumps(found).encode()
            return decoded, found

        return reused

    def save(self) -> None:
        """Call this only once it is certain that no file changed between its checksum and its decoding."""
        self.records.add(self.new)

    def _places(self) -> dict[str, tuple[Path, int]]:
        """Each image's file and first byte, by its hash."""
        places = {}
        for folder in self.folders:
            with suppress(OSError, ValueError, EOFError):  # a cohort that is half written
                images = np.load(path := folder / "images.npy", mmap_mode="r")
                for row, name in enumerate(pd.read_parquet(folder / "cases.parquet")["image_hash"]):
                    places[name] = path, images.offset + row * images.strides[0]
        return places
