"""One predictions table from a file or a column for each model, and perhaps the labels in another file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.predictions import ROLES
from fairtrial.tables.ids import unique
from fairtrial.tables.labels import one_finding, settled_labels
from fairtrial.tables.names import BlankRule, UncertainRule, column_name
from fairtrial.tables.reading import read_table

Table: TypeAlias = pd.DataFrame | str | Path


@dataclass
class Assembly:
    columns: Mapping[str, str]  # role -> column
    scores: Sequence[str] = ()  # a column for each arm
    encoding: str | None = None
    notices: list[str] = field(default_factory=list)

    def assemble(self, tables: Sequence[Table], labels: Table | None) -> NamedTable:
        for role in self.columns:
            if role not in ROLES:
                raise UserError(f"unknown role '{role}' ({suggest(role, ROLES)})")
        key = self.columns.get("case", "case") if labels is not None else self.columns.get("label", "label")
        parts = [self._read(table, key) for table in tables]
        if labels is not None:
            truth = self._read(labels, key)
            parts = [_with_labels(part, truth, column_name(key)) for part in parts]
        parts = [self._by_arm(self._with_roles(part)) for part in parts]
        return parts[0] if len(parts) == 1 else _stacked(parts)

    def _read(self, table: Table, wanted: str) -> NamedTable:
        if isinstance(table, pd.DataFrame):
            return NamedTable(table.rename(columns=column_name), "predictions")
        return NamedTable(read_table(table, [wanted], self.encoding, self.notices), str(table))

    def _with_roles(self, table: NamedTable) -> NamedTable:
        """The named columns under their roles' names. An id may have two roles, as a case that is its own subject."""
        frame, named = table.frame, {role: column_name(column) for role, column in self.columns.items()}
        for role, column in [*named.items(), *(("score", column_name(one)) for one in self.scores)]:
            if column not in frame:
                hint = suggest(column, frame.columns[:30])
                raise UserError(f"{table.name}: no column '{column}' for the {role} ({hint})")
        ids = {column for role, column in named.items() if role in ("case", "subject")}
        dropped = {column for column in named.values() if column not in ROLES or column not in ids}
        return NamedTable(
            frame.drop(columns=list(dropped)).assign(**{role: frame[column] for role, column in named.items()}),
            table.name,
        )

    def _by_arm(self, table: NamedTable) -> NamedTable:
        if not self.scores:
            return table
        columns = list(map(column_name, self.scores))
        if len(set(columns)) < len(columns) or {"arm", "prediction"} & set(table.frame):
            raise UserError(
                f"{table.name}: each --score is an arm, so name each once, in a table with no arm or prediction"
            )
        shared = table.frame.drop(columns=columns)
        arms = [
            shared.assign(arm=arm, score=table.numbers(column))
            for arm, column in zip(self.scores, columns, strict=True)
        ]
        return NamedTable(pd.concat(arms), table.name)

    def settle(self, table: NamedTable, positive: str | None, blank: BlankRule, uncertain: UncertainRule) -> NamedTable:
        """With the rules for blank and uncertain labels applied, and one finding picked from lists."""
        if "label" not in table:
            return table
        if (blank, uncertain) != ("error", "class"):
            coded = table.text("label")
            labels, remarks = settled_labels(pd.Series(np.array(coded.names, object)[coded.codes]), blank, uncertain)
            table = NamedTable(table.frame.assign(label=labels.to_numpy())[labels.notna().to_numpy()], table.name)
            self.notices += remarks
        frame, coded = table.frame, table.text("label")
        if positive is not None and (picked := one_finding(pd.Series(coded.names), positive)) is not None:
            frame = frame.assign(label=picked.to_numpy()[coded.codes])
            if "prediction" in frame and (said := one_finding(frame["prediction"].astype(str), positive)) is not None:
                frame = frame.assign(prediction=said.to_numpy())
        return NamedTable(frame, table.name)


def _with_labels(table: NamedTable, truth: NamedTable, key: str) -> NamedTable:
    for one in (table, truth):
        if key not in one:
            raise UserError(f"{one.name}: no column '{key}' to find the labels by. Name the ids' column with --case")
    known = unique(truth.frame[truth.frame[key] != ""], key, truth.name)
    table.refuse(key, ~table.frame[key].isin(known[key]).to_numpy(), f"names cases that {truth.name} lacks")
    found = known.set_index(key).loc[table.frame[key]].set_axis(table.frame.index)
    for column in found.columns.intersection(table.frame.columns):
        differs = (found[column] != table.frame[column]).to_numpy()
        table.refuse(column, differs, f"differs from that of {truth.name}. Remove or rename one of the two")
    return NamedTable(table.frame.assign(**found), table.name)


def _stacked(parts: list[NamedTable]) -> NamedTable:
    """A table without arms is one arm, named after its file. A message cites a row by its file."""
    frames, stems = [], [Path(part.name.removesuffix(".gz")).stem for part in parts if "arm" not in part]
    if len(set(stems)) < len(stems):
        raise UserError("arms are named after their files, so give the tables different names, or a column 'arm'")
    for part in parts:
        if lacking := [
            role for role in ROLES if role != "arm" and role not in part and any(role in one for one in parts)
        ]:
            raise UserError(f"{part.name}: no column '{lacking[0]}', which another table has")
        frame = part.frame if "arm" in part else part.frame.assign(arm=stems.pop(0))
        frames.append(frame.set_axis(frame.index.astype(str) + f" of {Path(part.name).name}"))
    return NamedTable(pd.concat(frames), ", ".join(part.name for part in parts))
