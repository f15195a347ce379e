"""The tidy tables that a run writes beside its scores. Reports draw them without knowing the study."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

SCHEMAS = {
    "history": {"part": "str", "epoch": "int64", "name": "str", "value": "float64"},
    "cost": {"part": "str", "name": "str", "value": "float64"},
    "mechanism": {"name": "str", "part": "str", "group": "str", "x": "int64", "y": "int64", "value": "float64"},
}


@dataclass
class Log:
    rows: dict[str, list[tuple[Any, ...]]] = field(default_factory=lambda: {name: [] for name in SCHEMAS})

    def history(self, part: str, epoch: int, **values: float) -> None:
        self.rows["history"] += [(part, int(epoch), name, float(value)) for name, value in values.items()]

    def cost(self, part: str = "", **values: float) -> None:
        self.rows["cost"] += [(part, name, float(value)) for name, value in values.items()]

    def mechanism(self, part: str = "", group: str = "", **values: float | np.ndarray) -> None:
        """Numbers, vectors (along `x`) or pictures (`y` down, `x` across)."""
        for name, value in values.items():
            cells = np.ndenumerate(np.atleast_2d(value))
            self.rows["mechanism"] += [(name, part, group, x, y, float(cell)) for (y, x), cell in cells]

    def extend(self, other: "Log") -> None:
        for name, rows in other.rows.items():
            self.rows[name] += rows

    def without(self, name: str) -> "Log":
        """A copy that lacks the mechanism's rows of this name."""
        rows = {table: list(own) for table, own in self.rows.items()}
        return Log(rows | {"mechanism": [row for row in rows["mechanism"] if row[0] != name]})

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            name: pd.DataFrame(self.rows[name], columns=list(types)).astype(types) for name, types in SCHEMAS.items()
        }

    @classmethod
    def from_tables(cls, tables: dict[str, pd.DataFrame]) -> "Log":
        return cls({name: list(tables[name][list(types)].itertuples(False, None)) for name, types in SCHEMAS.items()})
