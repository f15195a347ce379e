"""The formats of reports (`<reporter>.parquet`) and vectors (`<reporter>.safetensors`)."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import safe_open

from fairtrial.storage import formats, migrations
from fairtrial.storage.arrays import save_arrays
from fairtrial.storage.files import whole_file

STATUSES = ("complete", "cut", "empty", "refused")


def write_reports(path: Path, reports: pd.DataFrame) -> None:
    """`reports` has a row per case, in the cohort's order: case, text, finish, status, key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    reports.attrs["format"] = formats.VERSIONS["reports"]
    reports.to_parquet(path, index=False)


def read_reports(path: Path) -> pd.DataFrame:
    reports = pd.read_parquet(path)
    reports.attrs = migrations.made_by(reports.attrs, formats.require("reports", reports.attrs.get("format"), path))
    return reports


def pack_report(text: str, finish: str) -> bytes:
    """A report as the store holds it."""
    return json.dumps({"text": text, "finish": finish}).encode()


@dataclass(frozen=True)
class Vectors:
    distinct: np.ndarray  # (texts, width) float32; row 0 is the constant report's
    index: np.ndarray  # (cases,): each case's row of `distinct`
    keys: list[str]  # each row's key in the store
    made_by: dict[str, Any] = field(default_factory=dict)  # `reporter` and `encoder`, to treat new images alike

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.distinct.tobytes() + self.index.tobytes()).hexdigest()

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # One metadata entry: safetensors writes several in no fixed order.
        about = json.dumps({"format": formats.VERSIONS["vectors"], "keys": self.keys, "made_by": self.made_by})
        with whole_file(path) as draft:
            save_arrays({"distinct": self.distinct, "index": self.index}, draft, {"fairtrial": about})

    @classmethod
    def read(cls, path: Path) -> "Vectors":
        with safe_open(path, "np") as file:
            about = json.loads(file.metadata()["fairtrial"])
            made_by = migrations.made_by(about["made_by"], formats.require("vectors", about["format"], path))
            return cls(file.get_tensor("distinct"), file.get_tensor("index"), about["keys"], made_by)
