"""The columns of the result tables, and reading their files as any release wrote them."""

import csv
import json
import re
from collections.abc import Iterable
from math import nan
from pathlib import Path
from typing import Any

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, as_pairs, as_text, distinct, unmarked
from fairtrial.storage import formats
from fairtrial.tables.names import FORMULA

Record = dict[str, Any]  # a row, by column
_DISARMED = re.compile(f"^'{FORMULA}")  # text that a spreadsheet would otherwise run
_LONGEST_CELL = 2**31 - 1


def _columns(text: str, floats: str = "", counts: str = "") -> dict[str, str]:
    return {
        name: "float64" if name in floats.split() else "Int64" if name in counts.split() else "str"
        for name in text.split()
    }


TABLES = {
    "estimates": _columns(
        "condition arm metric attribute group value low high cases subjects note noise_floor seeds warnings remarks "
        "finding adjusted p rank rank_low rank_high",
        floats="value low high noise_floor p",
        counts="cases subjects seeds rank rank_low rank_high",
    ),
    "comparisons": _columns(
        "claim condition arm control metric attribute group difference low high p p_holm margin seeds noise_floor "
        "detectable verdict warnings note arm_value control_value arm_floor control_floor "
        "standard_error seed_share more aim remarks expect outcome reason settled_by runs subjects "
        "gain gain_low gain_high shown_over shown_under "
        "finding adjusted about margin_share level gain_least gain_most times_subjects times_runs bars",
        floats="difference low high p p_holm margin noise_floor detectable arm_value control_value arm_floor "
        "control_floor standard_error seed_share gain gain_low gain_high shown_over shown_under "
        "margin_share level gain_least gain_most",
        counts="seeds runs subjects times_subjects times_runs",
    ),
    "claims": _columns("claim statement verdict warnings note remarks outcome reason settled_by finding about"),
}
FILES = (*(f"{name}.csv" for name in TABLES), "metrics.json")


def remark_cells(warnings: Iterable[Remark | None], notes: Iterable[Remark | str | None]) -> Record:
    """The columns `warnings` and `note` are for reading. `remarks` holds both as JSON, with the kind of each."""
    remarks = {"warnings": distinct(warnings), "note": distinct(notes)}
    pairs = {column: as_pairs(own) for column, own in remarks.items() if own}
    texts = {column: unmarked(as_text(own)) for column, own in remarks.items()}
    return texts | {"remarks": json.dumps(pairs, ensure_ascii=False) if pairs else ""}


def with_plain_reason(row: Record) -> Record:
    """A reason that names arms or groups goes into `remarks` with its marks, and into its own column without them."""
    if (reason := row.get("reason", "")) == unmarked(reason):
        return row
    remarks = json.loads(row["remarks"] or "{}") | {"reason": reason}
    return row | {"reason": unmarked(reason), "remarks": json.dumps(remarks, ensure_ascii=False)}


def read_results(directory: Path, tables: Iterable[str] = TABLES) -> tuple[Record, dict[str, list[Record]]]:
    """`metrics.json`, and the rows of each of these tables."""
    try:
        metrics = json.loads((directory / "metrics.json").read_text(encoding="utf-8"))
        formats.require("results", metrics["format"], directory)
        return metrics, {table: _read_table(directory, table) for table in tables}
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise UserError(f"{directory}: holds no readable evaluation ({error}); judge the predictions again") from None


def is_result_file(path: Path) -> bool:
    """Whether some release wrote this file, going by its header or its keys. A user may have one of the same name."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            if path.suffix == ".json":
                found = json.load(file)
                return isinstance(found, dict) and found.keys() == {"format", "claims", "arms"}
            header = next(csv.reader(file), [])
    except (OSError, ValueError, csv.Error):
        return False
    # Releases have only added columns, and at the end. The shortest table ever had five.
    return len(header) >= 5 and "note" in header and header == list(TABLES[path.stem])[: len(header)]


def _read_table(directory: Path, table: str) -> list[Record]:
    csv.field_size_limit(_LONGEST_CELL)
    with (directory / f"{table}.csv").open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        if not reader.fieldnames:
            raise ValueError(f"{table}.csv is empty")
        rows = [_completed(row) for row in reader]
    return [{column: _value(row.get(column, ""), kind) for column, kind in TABLES[table].items()} for row in rows]


def _value(cell: str, kind: str) -> Any:
    if kind == "str":
        return _DISARMED.sub(r"\1", cell)
    if kind == "Int64":
        return int(cell) if cell else None
    return float(cell) if cell else nan


def _completed(row: Record) -> Record:
    """A row from an earlier release, with today's columns and words."""
    if "verdict" in row and "outcome" not in row:  # each of its claims expected `better`
        outcome = {"better": "holds", "worse": "ruled_out"}.get(row["verdict"], "open")
        row |= {"expect": "better", "outcome": outcome}
    for column in {"reason", "settled_by"} & row.keys():  # they spoke of patients, even where none were known
        row[column] = row[column].replace("more patients", "more subjects")
    if "remarks" not in row:  # it has only their joined texts
        warnings, notes = (filter(None, row.get(column, "").split("; ")) for column in ("warnings", "note"))
        row["remarks"] = remark_cells(map(Remark.untyped, warnings), map(Remark.untyped, notes))["remarks"]
    return row
