"""Which run, case and subject each row of a predictions table is about."""

import operator
import shlex

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.tables.ids import ROUNDED, is_rounded, subjects_of
from fairtrial.tables.names import SPLIT_WORDS, column_name, fold

MAX_RUNS = 10_000
ROLES = ("label", "score", "prediction", "case", "subject", "arm", "seed", "condition", "split", "fold")


class RunTable:
    """The coded columns that tell a table's runs and cases apart."""

    def __init__(self, source: NamedTable, settings: JudgeSettings) -> None:
        self.source, self.settings = source, settings
        self.notices: list[str] = []
        self.conditions = self._optional("condition", "", blanks=True)
        self.arms = self._optional("arm", "model")
        self.seeds = self._optional("seed", "0")
        splits = self._optional("split", "test")
        if "split" in source:
            source.refuse(
                "split", splits.where(lambda name: fold(name) not in SPLIT_WORDS), "must be test, val or train"
            )
        self.splits = splits.rename(lambda name: SPLIT_WORDS[fold(name)])
        self.rows = self._rows_by_run()
        self.folds = self._folds()
        self.cases, self.subjects = self._ids()
        self.tested = self.splits.where(lambda name: name == "test")
        if not self.tested.any():
            raise UserError(f"{source.name}: column 'split' has no test rows, and only those are scored")

    def _optional(self, column: str, default: str, *, blanks: bool = False) -> Coded:
        if column in self.source:
            return self.source.names(column, MAX_RUNS, blanks=blanks)
        return Coded.constant(default, len(self.source))

    def _folds(self) -> Coded | None:
        """None unless the test rows are in several folds. A column that is asked for as an attribute is only that."""
        if "fold" not in self.source or "fold" in map(column_name, self.settings.needed_columns()):
            return None
        folds, tested = self.source.names("fold", MAX_RUNS, blanks=True), self.splits.where(lambda name: name == "test")
        if len(np.unique(folds.codes[tested])) < 2:
            return None
        self.source.refuse("fold", folds.where(lambda name: not name) & tested, "is blank")
        return folds

    def _rows_by_run(self) -> dict[tuple[str, ...], np.ndarray]:
        """The rows of each (condition, split, arm, seed). Arms keep the table's order."""
        columns = (self.conditions, self.splits, self.arms, self.seeds)
        shape = [len(column.names) for column in columns]
        codes, keys = pd.factorize(np.ravel_multi_index([column.codes for column in columns], shape))
        if len(keys) > MAX_RUNS:
            raise UserError(f"{self.source.name}: has more than {MAX_RUNS:,} runs (conditions x arms x seeds x splits)")
        order = np.argsort(codes.astype(np.int16), kind="stable").astype(np.int32)
        return {
            tuple(
                column.names[place] for column, place in zip(columns, np.unravel_index(key, shape), strict=True)
            ): rows
            for key, rows in zip(keys, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True)
        }

    def _ids(self) -> tuple[Coded, Coded]:
        if "case" in self.source:
            cases = self.source.text("case")
            self.source.refuse("case", cases.where(operator.not_), "is blank")
        else:
            codes, longest = np.empty(len(self.source), np.int32), max(map(len, self.rows.values()))
            for (_, split, _, _), rows in self.rows.items():
                codes[rows] = np.arange(len(rows)) + longest * self.splits.names.index(split)
            cases = Coded(
                codes, [f"{split} no. {place + 1}" for split in self.splits.names for place in range(longest)]
            )
        if "subject" not in self.source:
            return cases, cases
        subjects = self.source.text("subject")
        self.source.refuse("subject", subjects.where(is_rounded), ROUNDED)
        subjects = subjects.rename(subjects_of(subjects.names).__getitem__, key=None)
        if (blank := subjects.where(operator.not_)).any():
            self.notices.append(f"{blank.sum():,} rows have no subject: each of their cases counts as its own subject.")
            codes = np.where(blank, cases.codes + len(subjects.names), subjects.codes)
            subjects = Coded(codes, subjects.names + cases.names)
        return cases, subjects

    def refuse_pairing_by_position(self, columns: list[str]) -> None:
        """If a column tells the cases apart, and shows that two runs list them in different orders."""
        first_runs: dict[tuple[str, ...], np.ndarray] = {}
        pairs = [(first_runs.setdefault(run[:2], rows), rows) for run, rows in self.rows.items() if run[1] == "test"]
        for column in columns if any(first is not rows for first, rows in pairs) else ():
            codes = self.source.text(column).codes
            for first, rows in pairs:
                ours, theirs = codes[first], codes[rows]
                identifies = len(np.unique(ours)) == len(ours) > 2 and np.isin(theirs, ours).mean() > 0.5
                if identifies and not np.array_equal(ours, theirs):
                    raise UserError(
                        f"{self.source.name}: the runs list their cases in different orders, as the column '{column}' "
                        f"shows, so rows cannot be paired by position. Pass --case {shlex.quote(column)}"
                    )

    def refuse(self, column: str, rows: np.ndarray, problem: str) -> None:
        wrong = np.zeros(len(self.source), bool)
        wrong[rows] = True
        if column not in self.source:  # each finding's labels have a column of their own
            column = "case" if "case" in self.source else str(self.source.frame.columns[0])
            problem = f"has a label or value that {problem}"
        self.source.refuse(column, wrong, problem)

    def check_repeats(self, run: tuple[str, str], rows: np.ndarray) -> None:
        if len(repeats := np.flatnonzero(np.diff(self.cases.codes[rows]) == 0)):
            problem = f"has duplicate rows for arm '{run[0]}', seed {run[1]}"
            problem += f" ({len(repeats):,} in all)"
            if self.folds and (self.folds.codes[rows[repeats]] != self.folds.codes[rows[repeats + 1]]).all():
                problem += ". If each fold's model scored the same cases, pass --seed fold"
            self.refuse("case", rows[np.r_[repeats[:2], repeats[:2] + 1]], problem)

    def check_same_cases(self, *both: tuple[tuple[str, str], np.ndarray]) -> None:
        if np.array_equal(*(self.cases.codes[rows] for _, rows in both)):
            return
        for ((arm, seed), rows), ((other, other_seed), other_rows) in (both, both[::-1]):
            extra = rows[~np.isin(self.cases.codes[rows], self.cases.codes[other_rows])]
            problem = f"arm '{arm}', seed {seed} has cases that arm '{other}', seed {other_seed} lacks"
            if arm == other and len(extra) == len(rows):
                problem += ". If the seeds are folds of a cross-validation, name that column with --fold"
            self.refuse("case" if "case" in self.source else "label", extra, f"differs between runs, as {problem}")

    def check_agreement(self, column: str, values: np.ndarray, first: np.ndarray, rows: np.ndarray) -> None:
        if len(differing := np.flatnonzero(values[first] != values[rows])):
            hint = "" if "case" in self.source else " (with no 'case' column, rows are paired by position)"
            cited = np.r_[first[differing[:2]], rows[differing[:2]]]
            self.refuse(column, cited, f"differs between runs on the same case{hint}")
