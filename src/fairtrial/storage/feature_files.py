"""One frozen encoder's outputs, as a file to which each new input adds one record."""

import json
import os
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from fairtrial.storage import formats
from fairtrial.storage.digests import file_state
from fairtrial.storage.store import Store


@dataclass(frozen=True)
class Features:
    """A row for each case, read from the disk when it is asked for."""

    records: np.ndarray
    places: np.ndarray  # (cases,): each one's record

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.records["values"][self.places[rows]]

    @property
    def width(self) -> int:
        return self.records["values"].shape[-1]

    @property
    def seconds_per_case(self) -> float:
        """What they cost on one core. It is NaN if a teammate computed them."""
        return float(self.records["seconds"][self.places].mean())


class FeatureFile:
    """An input is named by its hash. A record that is cut short or damaged counts as missing."""

    def __init__(self, key: str) -> None:
        self.key, self.store = key, Store("features")
        self.folder = self.store.folder / key

    def writing(self) -> AbstractContextManager[None]:
        return self.store.holding(self.key)

    def missing(self, inputs: Sequence[str]) -> dict[str, int]:
        """Each input that has no record, with a row at which it stands."""
        _, places = self._contents()
        return {name: row for row, name in enumerate(inputs) if name not in places}

    def read(self, inputs: Sequence[str]) -> Features:
        records, places = self._contents()
        with suppress(OSError):  # a teammate's folder
            os.utime(self.folder)  # `fairtrial prune` goes by the last use
        return Features(records, np.array([places[name] for name in inputs], int))

    def add(self, inputs: Sequence[str], values: np.ndarray, seconds_each: float) -> None:
        """Call this while `writing`."""
        records = np.zeros(len(inputs), _record_type(values.shape[1:]))
        records["input"], records["seconds"], records["values"] = inputs, seconds_each, values
        records["crc"] = [_crc(record) for record in records]
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / f"{'x'.join(map(str, values.shape[1:]))}.records").open("ab") as file:
            file.truncate(file.tell() - file.tell() % records.itemsize)  # a killed process may leave half a record
            file.write(records.tobytes())

    def export(self, inputs: Sequence[str], parent: Path) -> None:
        """Write these inputs' features as a stage's output, unless the store lacks some."""
        inputs = list(dict.fromkeys(inputs))
        if self.missing(inputs):
            return
        (folder := parent / self.key).mkdir(parents=True, exist_ok=True)
        np.save(folder / "values.npy", self.read(inputs)[np.arange(len(inputs))])
        (folder / "images.json").write_text(json.dumps({"format": formats.VERSIONS["features"], "images": inputs}))

    def refill(self, folder: Path) -> int:
        """The inverse of `export`. Returns how many inputs the folder holds."""
        about = json.loads((folder / "images.json").read_bytes())
        formats.require("features", about.get("format"), folder)
        with self.writing():
            if missing := self.missing(about["images"]):
                self.add(list(missing), np.load(folder / "values.npy", mmap_mode="r")[list(missing.values())], np.nan)
        return len(about["images"])

    def _contents(self) -> tuple[np.ndarray, dict[str, int]]:
        for path in self.folder.glob("[!.]*.records"):
            return _whole_records(path.absolute(), file_state(path))
        return np.empty(0), {}


def _record_type(shape: tuple[int, ...]) -> np.dtype:
    return np.dtype([("input", "S64"), ("seconds", "<f4"), ("crc", "<u4"), ("values", "<f4", shape)])


def _crc(record: np.void) -> int:
    return zlib.crc32(record["values"], zlib.crc32(record["input"]))


@lru_cache(8)
def _whole_records(path: Path, state: tuple[int, int, int]) -> tuple[np.ndarray, dict[str, int]]:
    """The file's records, and the place of each input. All runs of a process share one reading of a `state`."""
    kind = _record_type(tuple(map(int, path.stem.split("x"))))
    if not (count := state[1] // kind.itemsize):
        return np.empty(0), {}
    records = np.asarray(np.memmap(path, kind, "r", shape=count))
    places = {one["input"].decode(): place for place, one in enumerate(records) if one["crc"] == _crc(one)}
    return records, places
