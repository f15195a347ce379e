"""The one table reader: CSV, TSV, xlsx and Parquet, as people save them."""

import csv
import gzip
import io
import math
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.tables.names import SPACE, column_name, spellings

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
MAX_LINE_BYTES = 2**24
_HEAD_ROWS = 60  # the header is looked for among these
_BATCH_CELLS = 200_000
_DELIMITERS = ",;\t|"
# The documented encodings in the order of preference. Those that are only a guess have a name for the note.
_ENCODINGS = dict.fromkeys(["ascii", "utf_8", "utf_16", "utf_32"], "")
_ENCODINGS |= {"cp1252": "Windows-1252", "utf_16_le": "UTF-16", "utf_16_be": "UTF-16"}
# Western text has lone accented letters. Runs of them mean another script, or UTF-8 mixed in.
_NOT_WESTERN = rb"[\x80-\xff]{3}|[\xc2\xc3][\x80-\xbf]"
_kept: ContextVar[dict[tuple[Path, str | None], tuple[pd.DataFrame, str, dict[str, str]]]] = ContextVar("kept tables")

Row = Sequence[str]


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    encoding: str | None = None,
    notes: list | None = None,
    headers: dict[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table as stripped text, with "" for a blank cell and the file's row numbers as the index.

    The `required` columns identify the header, the delimiter and the sheet. If a text file's encoding is not named and
    has to be guessed, a note goes to `notes`, or else to the console. `headers` gains each column's own spelling.
    """
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a table' if path.is_dir() else 'no such file'}")
    wanted = [column_name(name) for name in required]
    kept, key = _kept.get({}), (path.resolve(), encoding)
    if key not in kept or not set(wanted) <= set(kept[key][0]):
        table, guessed = _read(path, wanted, encoding)
        kept[key] = table, guessed, table.attrs.pop("headers")  # pandas would copy them in every operation
    table, guessed, spelt = kept[key]
    if headers is not None:
        headers |= spelt
    note = f"{path} is not UTF-8, so it was read as {guessed}. If its letters look wrong, name its encoding."
    if guessed and notes is not None:
        notes.append(note)
    elif guessed:
        print(f"note: {note}", file=sys.stderr)
    for name in wanted:
        if name not in table:
            raise UserError(f"{path}: no column '{name}' ({suggest(name, table.columns[:30])})")
    return table


@contextmanager
def reading_once() -> Iterator[None]:
    """Within this, a table that is asked for again is not read again."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _read(path: Path, wanted: list[str], encoding: str | None) -> tuple[pd.DataFrame, str]:
    """The table, and its encoding if that was guessed."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _read_parquet(path), ""
    if start == b"PK\x03\x04":
        return _read_workbook(path, wanted), ""
    if start == b"\xd0\xcf\x11\xe0":
        raise UserError(f"{path}: is encrypted or an old .xls workbook; save it as CSV or xlsx")
    opener: Callable = gzip.open if start.startswith(b"\x1f\x8b") else open
    try:
        _check_lines(path, opener)
        encoding, guessed = (encoding, "") if encoding else _encoding(path, opener)
        return _read_delimited(path, opener, encoding, wanted), guessed
    except UnicodeError:
        raise UserError(
            f"{path}: its encoding is not {encoding or 'UTF-8, UTF-16 or Windows-1252'}, or it holds NUL bytes and is "
            "not a CSV, TSV, xlsx or Parquet file. If it is text, save it as UTF-8, or name its encoding with "
            "--encoding or `encoding`"
        ) from None
    except LookupError as error:
        raise UserError(f"{path}: {error}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: is compressed, but cannot be unpacked ({error})") from None


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise UserError(f"{path}: is beyond the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")


def _check_lines(path: Path, opener: Callable) -> None:
    """Refuse an oversized text file before it is decoded and parsed, which would take minutes and all the memory."""
    lines = 0
    with opener(path, "rb") as file:
        while block := file.read(MAX_LINE_BYTES):
            breaks = block.count(b"\n") or block.count(b"\r")
            if not breaks and len(block) == MAX_LINE_BYTES:
                raise UserError(f"{path}: has a line beyond the limit of 16 MB and {MAX_COLUMNS:,} columns")
            lines += breaks
            _check_size(path, lines - _HEAD_ROWS, 0)


def _names(path: Path, header: Row) -> list[str]:
    names = [column_name(cell) or f"unnamed:_{place}" for place, cell in enumerate(header)]
    if repeated := [name for place, name in enumerate(names) if name in names[:place]]:
        raise UserError(f"{path}: the header has more than one column '{repeated[0]}'; rename or remove one")
    return names


def _with_headers(table: pd.DataFrame, header: Row) -> pd.DataFrame:
    table.attrs["headers"] = spellings(header)
    return table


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
    return _with_headers(table.set_axis(pd.RangeIndex(1, len(table) + 1)), stored)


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
                    found[sheet.title] = (sheet, head, rows)
            if not found:
                raise UserError(f"{path}: is empty")
            fitting = [name for name, (_, head, _) in found.items() if any(_holds(row, wanted) for row in head)]
            if len(fitting) > 1:
                raise UserError(f"{path}: the sheets {', '.join(fitting)} could each be the table; keep only one")
            sheet, head, rows = found[(fitting or list(found))[0]]
            header = _header_place(head, wanted) + 1
            return _assemble(path, _unmerged(chain(head, rows), _merged_ranges(sheet), header), wanted)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path}: is not a readable xlsx workbook ({error})") from None


def _merged_ranges(sheet: Any) -> dict[int, list[tuple[int, int, int]]]:
    """By the row in which they start, each merged cell's first column, last column and last row. All count from 1."""
    from openpyxl.utils import range_boundaries

    # openpyxl lists them only for a sheet that it has loaded whole, as an object for each cell.
    with sheet._get_source() as source:
        references = re.findall(rb"<(?:\w+:)?mergeCell\s+ref=.([A-Z]+\d+:[A-Z]+\d+)", source.read())
    ranges: dict[int, list[tuple[int, int, int]]] = {}
    for reference in references:
        left, top, right, bottom = range_boundaries(reference.decode())
        ranges.setdefault(top, []).append((left, right, bottom))
    return ranges


def _unmerged(rows: Iterable[list[str]], ranges: dict[int, list[tuple[int, int, int]]], header: int) -> Iterator[Row]:
    """The rows with a merged cell's value in each cell that it spans. A workbook stores it in the first alone."""
    spanning: list[tuple[int, int, int, str]] = []
    for number, row in enumerate(rows, 1):
        spanning = [cell for cell in spanning if cell[2] >= number]
        for left, right, bottom in ranges.get(number, ()):
            # A title, a heading or a footnote is merged across columns only for its looks.
            across = number > header and _filled(row) > 1
            spanning.append((left, right if across else left, bottom, row[left - 1] if left <= len(row) else ""))
        for left, right, _, value in spanning if _filled(row) else ():
            row += [""] * (right - len(row))
            row[left - 1 : right] = [value] * (right - left + 1)
        yield row


def _encoding(path: Path, opener: Callable) -> tuple[str, str]:
    """A text file's encoding, and its usual name if it is a guess."""
    with opener(path, "rb") as file:
        content = file.read()
    # The library's own bound on mess is for prose, and would reject a table full of codes.
    fitting = charset_normalizer.from_bytes(
        content, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    for match in sorted(fitting, key=lambda match: list(_ENCODINGS).index(match.encoding)):
        text, guess = str(match), _ENCODINGS[match.encoding]
        # Almost any bytes fit a guess, so it must give lines of Western text.
        foreign = match.encoding == "cp1252" and re.search(_NOT_WESTERN, content)
        if "\0" not in text[:4096] and not foreign and (not guess or re.search(r"[\r\n]", text)):
            return match.encoding, guess
    raise UnicodeError


def _read_delimited(path: Path, opener: Callable, encoding: str, wanted: list[str]) -> pd.DataFrame:
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    with opener(path, "rt", encoding=encoding, newline="") as file:
        sample = file.read(2**18).removeprefix("\ufeff")
        # R's write.table parts quoted names by spaces.
        spaced = " " if re.match(r'("[^"\n]*" )+"[^"\n]*"\r?\n', sample) else ""
        delimiter = spaced or max(_DELIMITERS, key=lambda candidate: _fit(sample, candidate, wanted))
        file.seek(0)
        if file.read(1) != "\ufeff":  # a byte order mark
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
        _check_size(path, batch[-1][0] - place - 1, width)
        index.append(np.array([number for number, _ in batch]))
        cells = pc.utf8_trim(pa.array([cell for _, row in batch for cell in row], pa.large_string()), SPACE)
        for offset, chunk in enumerate(chunks):
            chunk.append(cells.take(np.arange(offset, len(cells), width)))
    columns = [pa.chunked_array(chunk, pa.large_string()) for chunk in chunks]
    table = pa.table(columns, names).to_pandas().set_axis(pd.Index(np.concatenate(index)))
    unused = [
        name for name, cell in zip(names, header, strict=True) if not column_name(cell) and table[name].eq("").all()
    ]
    return _with_headers(table.drop(columns=unused), header)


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
