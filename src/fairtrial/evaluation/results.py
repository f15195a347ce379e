"""The result of judging, as tables and as four files."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fairtrial.evaluation.result_files import TABLES, Record, read_results
from fairtrial.evaluation.rows import Row
from fairtrial.storage.files import whole_file
from fairtrial.tables.names import FORMULA


def as_table(name: str, rows: Sequence[Record]) -> pd.DataFrame:
    """With "" for absent text and NaN for an absent number."""
    columns = {
        column: pd.array([row.get(column, "" if kind == "str" else None) for row in rows], dtype=kind)
        for column, kind in TABLES[name].items()
    }
    return pd.DataFrame(columns)


def rows_of(table: pd.DataFrame) -> list[Row]:
    return list(table.itertuples(index=False))


@dataclass(frozen=True)
class Evaluation:
    estimates: pd.DataFrame
    comparisons: pd.DataFrame
    claims: pd.DataFrame
    metrics: Record
    notices: tuple[str, ...] = ()  # on how the table was read; not stored in the files

    def write(self, directory: str | Path) -> None:
        """Write estimates.csv, comparisons.csv, claims.csv and metrics.json."""
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:  # no file takes its place before all are whole
            for name, kinds in TABLES.items():
                table = getattr(self, name).copy()
                for column in (column for column, kind in kinds.items() if kind == "str"):
                    table[column] = table[column].str.replace(f"^{FORMULA}", r"'\1", regex=True)
                draft = drafts.enter_context(whole_file(directory / f"{name}.csv"))
                table.to_csv(draft, index=False, float_format="%.12g", lineterminator="\n")
            text = json.dumps(self.metrics, indent=2, allow_nan=False)
            draft = drafts.enter_context(whole_file(directory / "metrics.json"))
            draft.write_text(text + "\n", encoding="utf-8", newline="\n")

    @classmethod
    def read(cls, directory: str | Path) -> "Evaluation":
        metrics, rows = read_results(Path(directory))
        estimates, comparisons, claims = (as_table(name, rows[name]) for name in TABLES)
        return cls(estimates, comparisons, claims, metrics)
