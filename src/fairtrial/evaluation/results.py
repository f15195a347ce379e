"""The result of judging, and its four files."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, as_pairs, as_text, from_pairs
from fairtrial.storage import formats
from fairtrial.tables.names import FORMULA

FORMAT = formats.VERSIONS["results"]


def _columns(text: str, floats: str = "", counts: str = "") -> dict[str, str]:
    return {
        name: "float64" if name in floats.split() else "Int64" if name in counts.split() else "str"
        for name in text.split()
    }


TABLES = {
    "estimates": _columns(
        "condition arm metric attribute group value low high cases subjects note noise_floor seeds warnings remarks",
        floats="value low high noise_floor",
        counts="cases subjects seeds",
    ),
    "comparisons": _columns(
        "claim condition arm control metric attribute group difference low high p p_holm margin seeds noise_floor "
        "detectable verdict warnings note arm_value control_value arm_floor control_floor "
        "standard_error seed_share more aim remarks expect outcome reason settled_by runs subjects "
        "gain gain_low gain_high shown_over shown_under",
        floats="difference low high p p_holm margin noise_floor detectable arm_value control_value arm_floor "
        "control_floor standard_error seed_share gain gain_low gain_high shown_over shown_under",
        counts="seeds runs subjects",
    ),
    "claims": _columns("claim statement verdict warnings note remarks outcome reason settled_by"),
}


def typed(table: str, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Rows as one of the tables, with "" for absent text and NaN for an absent number."""
    kinds = TABLES[table]
    frame = pd.DataFrame([{**row, **_remark_cells(row)} for row in rows], columns=list(kinds), dtype=object)
    return frame.fillna(dict.fromkeys(_text_columns(table), "")).astype(kinds)


def _remark_cells(row: Mapping[str, Any]) -> dict[str, str]:
    """A row's `warnings` and `note` are lists of remarks. Each becomes text, and `remarks` keeps both as JSON."""
    remarks = {column: row[column] for column in ("warnings", "note")}
    pairs = {column: as_pairs(own) for column, own in remarks.items() if any(own)}
    texts = {column: as_text(own) for column, own in remarks.items()}
    return texts | {"remarks": json.dumps(pairs, ensure_ascii=False) if pairs else ""}


def _decoded(row: Any, column: str) -> list[Remark]:
    if row.remarks:
        return from_pairs(json.loads(row.remarks).get(column, []))
    # Tables from before the column `remarks` have only the joined text.
    return [Remark.untyped(text) for text in getattr(row, column).split("; ") if text]


def warnings_of(row: Any) -> list[Remark]:
    return _decoded(row, "warnings")


def notes_of(row: Any) -> list[Remark]:
    return _decoded(row, "note")


def reasons_undefined(comparisons: pd.DataFrame) -> list[Remark]:
    """Why some comparisons have no verdict, which is the first of their notes."""
    undefined = comparisons[comparisons.verdict == "undefined"]
    return list(dict.fromkeys(notes_of(row)[0] for row in undefined.itertuples()))


def deciding(rows: pd.DataFrame, verdict: str, outcome: str = "") -> pd.DataFrame:
    """The one of a claim's comparisons that sets its result: the clearest refutation, or else the weakest link."""
    rows = rows[rows.outcome == outcome] if outcome else rows
    rows = rows[rows.verdict == verdict] if (rows.verdict == verdict).any() else rows
    return rows.sort_values("p", ascending=verdict == "worse", kind="stable").head(1)


def _text_columns(table: str) -> list[str]:
    return [name for name, kind in TABLES[table].items() if kind == "str"]


@dataclass(frozen=True)
class Evaluation:
    estimates: pd.DataFrame
    comparisons: pd.DataFrame
    claims: pd.DataFrame
    metrics: dict[str, Any]
    notices: tuple[str, ...] = ()  # on how the table was read; not stored in the files

    def write(self, directory: str | Path) -> None:
        """Write estimates.csv, comparisons.csv, claims.csv and metrics.json."""
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        for name in TABLES:
            table = _replaced(getattr(self, name), name, f"^{FORMULA}", r"'\1")
            table.to_csv(directory / f"{name}.csv", index=False, float_format="%.12g", lineterminator="\n")
        text = json.dumps(self.metrics, indent=2, allow_nan=False)
        (directory / "metrics.json").write_text(text + "\n", encoding="utf-8", newline="\n")

    @classmethod
    def read(cls, directory: str | Path) -> "Evaluation":
        directory = Path(directory)
        try:
            metrics = json.loads((directory / "metrics.json").read_text(encoding="utf-8"))
            formats.require("results", metrics["format"], directory)
            tables = {}
            for name, kinds in TABLES.items():
                blanks = {column: [""] for column, kind in kinds.items() if kind != "str"}
                table = pd.read_csv(directory / f"{name}.csv", dtype=kinds, keep_default_na=False, na_values=blanks)
                tables[name] = _replaced(_completed(table, name), name, f"^'{FORMULA}", r"\1")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{directory}: holds no readable evaluation ({error}); judge the predictions again"
            ) from None
        return cls(tables["estimates"], tables["comparisons"], tables["claims"], metrics)


def _completed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """With the columns that a table from an earlier release lacks. Each of its claims expected `better`."""
    if "verdict" in table and "outcome" not in table:
        outcomes = table.verdict.map({"better": "holds", "worse": "ruled_out"}).fillna("open")
        table = table.assign(expect="better", outcome=outcomes)
    kinds = TABLES[name]
    return table.reindex(columns=list(kinds)).astype(kinds).fillna(dict.fromkeys(_text_columns(name), ""))


def _replaced(frame: pd.DataFrame, table: str, pattern: str, replacement: str) -> pd.DataFrame:
    return frame.assign(
        **{name: frame[name].str.replace(pattern, replacement, regex=True) for name in _text_columns(table)}
    )
