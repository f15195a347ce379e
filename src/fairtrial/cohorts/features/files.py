"""A user's file of features, `.npy` or Parquet, read a few rows at a time."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.tables.names import SPACE, column_name

MOST_VALUES = 16_384  # of a vector. A probe holds a square matrix of this side
BATCH_VALUES = 2**21  # that are read at a time
HOW_TO_SAVE = "Save one array of numbers, with a row for each case, by `numpy.save`"


class ArrayFile:
    """It has no ids, so its rows are in the order of the table's."""

    values, columns = (), None  # it has no named columns

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.array = np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            if "Python objects" in str(error):
                raise UserError(f"{path} holds a pickle, which could run code and is not read. {HOW_TO_SAVE}") from None
            raise UserError(f"{path} is cut short or damaged ({error}): get it again") from None
        shape = self.array.shape
        if self.array.dtype.kind not in "fiub":
            raise UserError(f"{path} holds {self.array.dtype}, and no plain numbers. {HOW_TO_SAVE}")
        # A model that is given one image at a time leaves an axis of length 1.
        if len(shape) < 2 or sum(length != 1 for length in shape[1:]) > 1:
            raise UserError(f"{path} has the shape {shape}, and not (cases, values): give one vector for each case")
        self.count, self.width = shape[0], int(np.prod(shape[1:]))
        _require_width(path, self.width)

    def batches(self) -> Iterator[np.ndarray]:
        step = BATCH_VALUES // self.width
        for start in range(0, self.count, step):
            yield self.array[start : start + step].reshape(-1, self.width)


class ParquetFile:
    """It has the cases' ids, and either a column for each value or one column of lists."""

    def __init__(self, path: Path, others: Collection[str]) -> None:
        """`others` names the columns that are known to be no features, such as a label."""
        self.path = path
        with self._opened() as file:
            self.fields = {column_name(field.name): field for field in file.schema_arrow}
            self.count = file.metadata.num_rows
        if not self.count:
            raise UserError(f"{path} has no rows")
        lists = [name for name, field in self.fields.items() if _is_list_of_numbers(field.type)]
        if len(lists) > 1:
            raise UserError(f"{path}: the columns {', '.join(lists)} could each be the features; keep only one")
        self.values = lists or self._value_columns(others)
        self.columns = None if lists else self.values
        self.width = self._usual_length() if lists else len(self.values)
        _require_width(path, self.width)

    @property
    def spare(self) -> list[str]:
        """The columns that are no features."""
        values = set(self.values)
        return [name for name in self.fields if name not in values]

    def cells(self, name: str) -> pd.Series:
        """A column as text, by row number."""
        with self._opened() as file:
            column = file.read([self.fields[name].name]).column(0)
            text = pc.utf8_trim(pc.fill_null(pc.cast(column, pa.large_string()), ""), SPACE)
        return text.to_pandas().rename(name).set_axis(pd.RangeIndex(1, self.count + 1))

    def only_text_column(self) -> str | None:
        texts = [name for name in self.spare if not _is_number(self.fields[name].type)]
        return texts[0] if len(texts) == 1 else None

    def id_column(self, wanted: str) -> str:
        """The column of that name, or else the only one that could hold ids, such as a saved index."""
        if found := wanted if wanted in self.fields else self.only_text_column():
            return found
        raise UserError(f"{self.path}: no column '{wanted}' gives the cases' ids ({suggest(wanted, self.spare[:30])})")

    def batches(self) -> Iterator[np.ndarray]:
        """A blank value is NaN, and so is every value of a blank list."""
        seen = 0
        for batch in self._batches(BATCH_VALUES // self.width):
            if self.columns:
                yield np.column_stack([column.to_numpy(zero_copy_only=False) for column in batch.columns])
                continue
            lengths = _lengths(batch.column(0))
            if len(wrong := np.flatnonzero((lengths != self.width) & (lengths > 0))):
                row, length = seen + wrong[0] + 1, lengths[wrong[0]]
                raise UserError(f"{self.path}: row {row} has {length:,} values, and most rows have {self.width:,}")
            values = np.full((len(batch), self.width), np.nan)
            values[lengths > 0] = batch.column(0).flatten().to_numpy(zero_copy_only=False).reshape(-1, self.width)
            seen += len(batch)
            yield values

    def _value_columns(self, others: Collection[str]) -> list[str]:
        """A label or a row's number among the features would give the answer away, so few columns are trusted."""
        numeric = [name for name, field in self.fields.items() if _is_number(field.type) and name not in others]
        numbered = {name: found for name in numeric if (found := re.fullmatch(r"(.*?)(\d+)", name))}
        stems = Counter(found[1] for found in numbered.values())
        series = [name for name, found in numbered.items() if stems[found[1]] > 1]
        if len(series) > len(numeric) / 2:  # such as f0 to f767, which may have been sorted as text
            return sorted(series, key=lambda name: (list(stems).index(numbered[name][1]), int(numbered[name][2])))
        if floats := [name for name in numeric if pa.types.is_floating(self.fields[name].type)]:
            return floats
        raise UserError(f"{self.path} has no features: give one column of lists, or columns such as f0, f1 and f2")

    def _usual_length(self) -> int:
        lengths = _lengths(next(self._batches(256)).column(0))
        return int(np.bincount(lengths[lengths > 0], minlength=1).argmax())

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        with self._opened() as file:
            yield from file.iter_batches(rows, columns=[self.fields[name].name for name in self.values])

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path, memory_map=True) as file:
                yield file
        except pa.ArrowException as error:
            raise UserError(f"{self.path}: is not a readable Parquet file ({error})") from None


FeatureFile = ArrayFile | ParquetFile


def open_features(path: Path, others: Collection[str] = ()) -> FeatureFile:
    """By its content, whatever its name ends in."""
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a file of features' if path.is_dir() else 'no such file'}")
    with path.open("rb") as file:
        start = file.read(6)
    if start == np.lib.format.MAGIC_PREFIX:
        return ArrayFile(path)
    if start.startswith(b"PAR1"):
        return ParquetFile(path, others)
    if start.startswith(b"\x80") or path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle", ".joblib"):
        raise UserError(f"{path} is a pickle, which could run code and is not read. {HOW_TO_SAVE}")
    raise UserError(f"{path} is neither a .npy nor a Parquet file. {HOW_TO_SAVE}")


def _require_width(path: Path, width: int) -> None:
    if not 1 <= width <= MOST_VALUES:
        raise UserError(f"{path} has {width:,} values for each case, and a vector may have 1 to {MOST_VALUES:,}")


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and _is_number(kind.value_type)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
