"""The one table reader: CSV, TSV, xlsx and Parquet, as people save them."""

import codecs
import csv
import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.tables.names import SPACE, column_name

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
_HEAD_ROWS = 60  # the header is looked for among these
_BATCH_CELLS = 200_000
_DELIMITERS = ",;\t|"
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"

Row = Sequence[str]


def read_table(
    path: str | Path, required: Sequence[str] = (), encoding: str | None = None, notes: list[str] | None = None
) -> pd.DataFrame:
    """Read a table as stripped text, with "" for a blank cell and the file's row numbers as the index.

    The `required` columns identify the header, the delimiter and the sheet. If a text file's encoding is not named and
    has to be guessed, a note goes to `notes`, or else to the console.
    """
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a table' if path.is_dir() else 'no such file'}")
    wanted = [column_name(name) for name in required]
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"PAR1"):
        table = _read_parquet(path)
    elif start.startswith(b"PK\x03\x04"):
        table = _read_workbook(path, wanted)
    elif start.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path}: is encrypted or an old .xls workbook; save it as CSV or xlsx")
    else:
        table, guessed = _read_text(path, gzip.open if start.startswith(b"\x1f\x8b") else open, encoding, wanted)
        note = f"{path} is not UTF-8, so it was read as {guessed}. If its letters look wrong, name its encoding."
        if guessed and notes is not None:
            notes.append(note)
        elif guessed:
            print(f"note: {note}", file=sys.stderr)
    for name in wanted:
        if name not in table:
            raise UserError(f"{path}: no column '{name}' ({suggest(name, table.columns[:30])})")
    return table


def numbers(table: pd.DataFrame, column: str, path: str | Path) -> "pd.Series[float]":
    """A column as floats, with NaN for a blank cell. Decimal commas and percent signs are understood."""
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    text = pc.utf8_trim(pc.fill_null(pa.array(cells.astype("string[pyarrow]")), ""), SPACE)

    def matching(pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(text, pattern))

    percent = np.zeros(len(cells), bool)
    if not matching(f"{_NUMBER}|^$").all():
        percent = matching(r"\d\s*%$")
        text = pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), r"(\d)\s*%$", r"\1")
        # 1,234 is a decimal only if another cell proves the comma to be the decimal mark; 1.234 is then in doubt.
        grouped = matching(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
        comma = matching(",")
        doubtful = grouped & (~comma if (comma & ~grouped).any() else comma)
        if doubtful.any():
            raise bad_cells(path, cells, doubtful, "could be decimals or thousands; remove thousands separators")
        text = pc.replace_substring(text, ",", ".")
        if (wrong := ~matching(f"{_NUMBER}|^$")).any():
            raise bad_cells(path, cells, wrong, "holds text that is not a number")
    values = np.asarray(pc.cast(pc.if_else(pc.equal(text, ""), "nan", text), pa.float64()))
    if np.isinf(values).any():
        raise bad_cells(path, cells, np.isinf(values), "holds numbers that are too large")
    return pd.Series(np.where(percent, values / 100, values), index=table.index, name=column)


def bad_cells(path: str | Path, cells: pd.Series, wrong: np.ndarray, problem: str) -> UserError:
    """An error that names the file, the column and the first rows at fault, with their values."""
    where = np.flatnonzero(wrong)
    shown = [
        f"{row}" if pd.isna(value) or value == "" else f"{row} ({_short(str(value))!r})"
        for row, value in cells.iloc[where[:5]].items()
    ]
    more = f" and {len(where) - 5:,} more" if len(where) > 5 else ""
    return UserError(
        f"{path}: column '{cells.name}' {problem}: row{'s' if len(where) > 1 else ''} {', '.join(shown)}{more}"
    )


def _short(text: str) -> str:
    """Paths differ at their ends."""
    return text if len(text) <= 80 else f"{text[:30]}...{text[-47:]}"


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise UserError(f"{path}: is beyond the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")


def _names(path: Path, header: Row) -> list[str]:
    names = [column_name(cell) or f"unnamed:_{place}" for place, cell in enumerate(header)]
    if repeated := [name for place, name in enumerate(names) if name in names[:place]]:
        raise UserError(f"{path}: the header has more than one column '{repeated[0]}'; rename or remove one")
    return names


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            stored = file.schema_arrow.names
            _check_size(path, file.metadata.num_rows, len(stored))
            columns = {
                name: _as_text(file.read([original]).column(0)).to_pandas()
                for name, original in zip(_names(path, stored), stored, strict=True)
                if not original.startswith("__index_level_")
            }
    except pa.ArrowException as error:
        raise UserError(f"{path}: is not a readable Parquet file ({error})") from None
    table = pd.DataFrame(columns, copy=False)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        column = pa.chunked_array([[_cell_text(cell) for cell in column.to_pylist()]], pa.string())
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return pc.utf8_trim(pc.fill_null(pc.cast(column, pa.large_string()), ""), SPACE)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _read_workbook(path: Path, wanted: list[str]) -> pd.DataFrame:
    import openpyxl  # slow to import, and rarely needed

    try:
        with path.open("rb") as file:
            found = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers store a wrong size
                rows = ([_cell_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
                head = list(islice(rows, _HEAD_ROWS))
                if sheet.sheet_state == "visible" and any(map(_filled, head)):
                    found[sheet.title] = (head, rows)
            fitting = [name for name, (head, _) in found.items() if any(_holds(row, wanted) for row in head)]
            if len(fitting) > 1:
                raise UserError(f"{path}: the sheets {', '.join(fitting)} could each be the table; keep only one")
            head, rows = found[(fitting or list(found))[0]] if found else ([], rows)
            return _assemble(path, chain(head, rows), wanted)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path}: is not a readable xlsx workbook ({error})") from None


def _read_text(path: Path, opener: Callable, named: str | None, wanted: list[str]) -> tuple[pd.DataFrame, str]:
    """The table, and its encoding if that was guessed."""
    try:
        if named:
            return _read_delimited(
                path, opener, "utf-8-sig" if codecs.lookup(named).name == "utf-8" else named, wanted
            ), ""
        with opener(path, "rb") as file:
            start = file.read(4096)
        encoding = next((name for bom, name in _BOMS.items() if start.startswith(bom)), "utf-8-sig")
        if encoding == "utf-8-sig" and b"\0" in start:
            if start.count(0) < len(start) / 3:
                raise UserError(f"{path}: holds NUL bytes, so it is not a CSV, TSV, xlsx or Parquet file")
            encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
            return _read_delimited(path, opener, encoding, wanted), "UTF-16"
        try:
            return _read_delimited(path, opener, encoding, wanted), ""
        except UnicodeDecodeError:
            # Western text has lone accented letters. Runs of them mean another script, or UTF-8 mixed in.
            with opener(path, "rb") as file:
                if encoding != "utf-8-sig" or re.search(rb"[\x80-\xff]{3}|[\xc2\xc3][\x80-\xbf]", file.read()):
                    raise
            return _read_delimited(path, opener, "cp1252", wanted), "Windows-1252"
    except UnicodeError:
        tried = named or "UTF-8, UTF-16 or Windows-1252"
        raise UserError(
            f"{path}: its encoding is not {tried}; save it as UTF-8, or name it with --encoding or `encoding`"
        ) from None
    except LookupError as error:
        raise UserError(f"{path}: {error}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: is compressed, but cannot be unpacked ({error})") from None


def _read_delimited(path: Path, opener: Callable, encoding: str, wanted: list[str]) -> pd.DataFrame:
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    with opener(path, "rt", encoding=encoding, newline="") as file:
        sample = file.read(2**18)
        # R's write.table parts quoted names by spaces.
        spaced = " " if re.match(r'("[^"\n]*" )+"[^"\n]*"\r?\n', sample) else ""
        delimiter = spaced or max(_DELIMITERS, key=lambda candidate: _fit(sample, candidate, wanted))
        file.seek(0)
        return _assemble(path, _records(path, file, delimiter), wanted)


def _fit(sample: str, delimiter: str, wanted: list[str]) -> tuple[bool, bool, float, int]:
    """How well a delimiter explains the start of a file: the header is found, and the rows are as wide as it."""
    head = list(
        islice(csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True), _HEAD_ROWS)
    )
    if not any(map(_filled, head)):
        return False, False, 0, 0
    header = head[_header_place(head, wanted)]
    head = [row for row in head if _filled(row)]
    return (
        _holds(header, wanted),
        len(header) > 1,
        sum(len(row) == len(header) for row in head) / len(head),
        len(header),
    )


def _records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise UserError(
            f"{path}: a quotation mark from line {line + 1} on is misplaced or never closed ({error})"
        ) from None


def _filled(row: Row) -> int:
    return sum(bool(cell.strip(SPACE)) for cell in row)


def _holds(row: Row, wanted: list[str]) -> bool:
    return set(wanted) <= set(map(column_name, row))


def _header_place(head: Sequence[Row], wanted: list[str]) -> int:
    """The fullest row with the wanted names; or else the first that is not a title, a comment or empty."""
    filled = [_filled(row) for row in head]
    if wanted and (places := [place for place, row in enumerate(head) if _holds(row, wanted)]):
        return max(places, key=filled.__getitem__)
    wide = [place for place, count in enumerate(filled) if count > max(filled) / 2]
    for place, following in pairwise(wide):
        set_apart = following > place + 1 and len(head[place]) < filled[following]
        if not set_apart and not head[place][0].startswith("# "):
            return place
    return wide[-1]


def _has_row_names(header: Row, rows: Sequence[Row]) -> bool:
    """R's write.table puts each row's name first, and leaves that column out of the header.

    Decimal commas in a comma-separated file also add a cell, and must not pass for that.
    """
    rows = [row for row in rows if _filled(row)]
    if len(rows) < 3 or any(len(row) != len(header) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    return len(set(names)) == len(names) and not any(map(_looks_cut, rows))


def _looks_cut(row: Row) -> bool:
    """Whether two neighbouring cells could be the halves of a number such as 0,25."""
    return any(first == "0" and re.fullmatch(r"\d{2,}", second) for first, second in pairwise(row))


def _assemble(path: Path, rows: Iterator[Row], wanted: list[str]) -> pd.DataFrame:
    head = list(islice(rows, _HEAD_ROWS))
    if not any(map(_filled, head)):
        raise UserError(f"{path}: is empty")
    place = _header_place(head, wanted)
    header = written = head[place]
    if _has_row_names(header, head[place + 1 :]):
        header = ["", *header]
    width = max(len(header), 1)
    _check_size(path, 0, width)
    names = _names(path, header)
    body = _body(path, enumerate(chain(head[place + 1 :], rows), start=place + 2), header, written)
    index: list[np.ndarray] = [np.empty(0, int)]
    chunks: list[list[pa.Array]] = [[] for _ in names]
    # In batches, as a Python string per cell takes five times the memory of an Arrow column.
    while batch := list(islice(body, _BATCH_CELLS // width)):
        _check_size(path, batch[-1][0], width)
        index.append(np.array([number for number, _ in batch]))
        cells = pc.utf8_trim(pa.array([cell for _, row in batch for cell in row], pa.large_string()), SPACE)
        for offset, chunk in enumerate(chunks):
            chunk.append(cells.take(np.arange(offset, len(cells), width)))
    columns = [pa.chunked_array(chunk, pa.large_string()) for chunk in chunks]
    table = pa.table(columns, names).to_pandas().set_axis(pd.Index(np.concatenate(index)))
    unused = [
        name for name, cell in zip(names, header, strict=True) if not column_name(cell) and table[name].eq("").all()
    ]
    return table.drop(columns=unused)


def _body(path: Path, rows: Iterable[tuple[int, Row]], header: Row, written: Row) -> Iterator[tuple[int, Row]]:
    """The numbered rows at the header's width, without empty ones, comments and repeats of the header."""
    width = len(header)
    for number, row in rows:
        if not "".join(row).strip(SPACE + "\x1a") or row == written:
            continue
        if len(row) != width:
            if row[0].startswith("# "):
                continue
            if _filled(row[width:]):
                raise UserError(
                    f"{path}: row {number} has {len(row)} cells, but the header has {width}; "
                    "quote any cell that holds the delimiter, such as a decimal comma"
                )
            row = [*row[:width], *[""] * (width - len(row))]
        yield number, row
