"""One predictions table from a file or a column for each model, and perhaps the labels in another file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.labels_file import column_for_each_finding, column_with_ids, with_labels
from fairtrial.evaluation.inputs.runs import ROLES
from fairtrial.evaluation.inputs.score_columns import possible_score_columns
from fairtrial.evaluation.inputs.scores import is_missing, numbers_or_blanks
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.inputs.tasks import has_finding_rows
from fairtrial.tables.findings import one_row_each
from fairtrial.tables.labels import NEGATIVE, POSITIVE, findings, settled_labels
from fairtrial.tables.names import FORMULA, SPLIT_WORDS, BlankRule, UncertainRule, column_name, fold, spellings
from fairtrial.tables.reading import read_table

Table: TypeAlias = pd.DataFrame | str | Path

NO_SPLIT = "none"
_SUMMARIES = {"mean", "average", "avg", "median", "std", "sd", "total", "overall"}
_SUBSET = "Results without them can be far too good. To leave them out all the same, pass --subset"


@dataclass(kw_only=True)
class Assembly:
    columns: dict[str, str]  # role -> column
    scores: Sequence[str]  # a column for each arm
    class_scores: Mapping[str, str]  # class -> column
    positives: Sequence[str]
    blank: BlankRule
    uncertain: UncertainRule
    subset: bool
    encoding: str | None
    findings: bool = False
    label_columns: dict[str, str] = field(default_factory=dict)  # by finding
    values: Sequence[str] = ()
    notices: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)  # as the tables spell them
    left_out: list[tuple[int, str]] = field(default_factory=list)  # how many test cases, and why
    offered: int = 0  # test cases before that

    def assemble(self, tables: Sequence[Table], labels: Table | None) -> NamedTable:
        for role in self.columns:
            if role not in (*ROLES, "finding"):
                raise UserError(f"unknown role '{role}' ({suggest(role, ROLES)})")
        self.columns = {role: column_name(column) for role, column in self.columns.items()}
        self.label_columns = {name: column_name(column) for name, column in self.label_columns.items()}
        truths = list(self.label_columns.values()) or [self._column("label")]
        wanted = self.values or (truths if labels is None else [self._column("case")])
        parts = [self._read(table, wanted, "predictions") for table in tables]
        parts = [_without_summaries(part, self._column("case"), self.notices) for part in parts]
        truth = None if labels is None else self._read_labels(labels, parts)
        if self.columns.get("split") == NO_SPLIT and not any(NO_SPLIT in one for one in (*parts, truth or ())):
            del self.columns["split"]
            parts, truth = list(map(_without_split, parts)), truth and _without_split(truth)
        if truth is not None:
            parts = self._labelled(parts, truth)
        parts = [self._by_arm(self._with_roles(part)) for part in parts]
        table = parts[0] if len(parts) == 1 else _stacked(parts)
        if truth is not None:  # a faulty label is cited by its prediction's row
            table = NamedTable(table.frame, f"{table.name}, with the labels of {truth.name}")
        unpredicted = sum(count for count, _ in self.left_out)
        kept = table if "label" not in table or self.values else self._with_outcomes(_with_plain_classes(table))
        self.offered = _test_cases(table) + unpredicted
        return kept

    def _with_outcomes(self, table: NamedTable) -> NamedTable:
        if self.findings or has_finding_rows(table, Stated()):  # blanks are settled for each finding
            return table
        for step, why in (
            (self._settled, "with a blank or uncertain label"),
            (self._predicted, "with a blank prediction"),
        ):
            before, table = table, step(table)
            if len(table) < len(before) and (count := _test_cases(before) - _test_cases(table)):
                self.left_out.append((count, why))
        return table

    def _column(self, role: str) -> str:
        return self.columns.get(role, role)

    def _read(self, table: Table, wanted: Sequence[str], name: str) -> NamedTable:
        if not isinstance(table, pd.DataFrame):
            return NamedTable(read_table(table, wanted, self.encoding, self.notices, self.headers), str(table))
        self.headers |= spellings(table.columns)
        frame = table.rename(columns=column_name)
        if frame.columns.has_duplicates:
            raise UserError(f"{name}: has more than one column '{frame.columns[frame.columns.duplicated()][0]}'")
        return NamedTable(frame, name)

    def _read_labels(self, labels: Table, parts: list[NamedTable]) -> NamedTable:
        """With one row for each case, under the header that the predictions have for it."""
        case, label, finding = map(self._column, ("case", "label", "finding"))
        try:
            truth = self._read(labels, [case], "labels")
        except UserError:  # the ids may have another header there, or `with_labels` says that they are missing
            truth = self._read(labels, [], "labels")
        if case not in truth and (other := column_with_ids(truth, parts, case)):
            self.notices.append(f"The predictions' column '{case}' was matched to the labels' column '{other}'.")
            truth = NamedTable(truth.frame.rename(columns={other: case}), truth.name)
        if not self.findings or self.label_columns or case not in truth or label not in truth:
            return truth
        text = pd.DataFrame({column: truth.text(column).cells() for column in truth.frame}, truth.frame.index)
        if finding not in truth or finding == label:
            return NamedTable(one_row_each(text, case, label), truth.name)
        truth, self.label_columns = column_for_each_finding(NamedTable(text, truth.name), case, finding, label)
        self.columns.pop("label", None)
        if not any(finding in part for part in parts):
            self.columns.pop("finding", None)
        return truth

    def _labelled(self, parts: list[NamedTable], truth: NamedTable) -> list[NamedTable]:
        label = self._column("label")
        outputs = [self._column("score"), self._column("prediction"), *self.scores, *self.class_scores.values()]
        renamed = {}  # a submission and its answer key share their headers
        if label in map(column_name, outputs) and label in truth:
            renamed[label] = self.columns["label"] = f"true {label}"
        for name, column in self.label_columns.items():
            if column in truth and any(column in part for part in parts):
                renamed[column] = self.label_columns[name] = f"true_{column}"
        truth = NamedTable(truth.frame.rename(columns=renamed), truth.name)
        split_is_theirs = "split" in truth and "split" not in self.columns and "split" not in parts[0]
        parts, left = with_labels(parts, truth, self._column("case"), self._column("label"))
        if self.values and split_is_theirs:
            _refuse_a_data_sets_split(parts[0], truth.name)
        scored = self._to_be_scored(truth)
        if (missing := left & scored).any():
            problem = f"has {missing.sum():,} cases with no prediction"
            if not self.subset:
                truth.refuse(self._column("case"), missing, problem, _SUBSET)
            self._count_unpredicted(missing.sum(), scored.sum())
            self.left_out.append((int(missing.sum()), "with a label and no row of predictions"))
        return parts

    def _to_be_scored(self, truth: NamedTable) -> np.ndarray:
        """Which rows of the labels need a prediction: not those of training, nor those that a rule leaves out."""
        needed = truth.text(self._column("case")).where(bool)
        if (split := self._column("split")) in truth:
            needed &= truth.text(split).where(lambda name: SPLIT_WORDS.get(fold(name), "test") == "test")
        if (label := self._column("label")) in truth:
            labels = pd.Series(truth.text(label).cells())
            needed &= settled_labels(labels, self.blank, self.uncertain)[0].notna().to_numpy()
        return needed & ~truth.frame[self._column("case")].duplicated().to_numpy()

    def _count_unpredicted(self, count: int, total: int) -> None:
        self.notices.insert(0, f"{count:,} of {total:,} labelled cases have no prediction, and were left out.")

    def _with_roles(self, table: NamedTable) -> NamedTable:
        """The named columns under their roles' names. An id may have two roles, as a case that is its own subject."""
        by_class = {f"score_{column_name(name)}": column_name(column) for name, column in self.class_scores.items()}
        frame, named = table.frame, self.columns | by_class
        repeated = {"score": self.scores, "value": self.values, "label": self.label_columns.values()}
        further = [(role, column_name(one)) for role, columns in repeated.items() for one in columns]
        for role, column in [*named.items(), *further]:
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
            shared.assign(arm=arm, score=numbers_or_blanks(table, column))
            for arm, column in zip(self.scores, columns, strict=True)
        ]
        return NamedTable(pd.concat(arms), table.name)

    def _settled(self, table: NamedTable) -> NamedTable:
        """With the rules for blank and uncertain labels applied."""
        if (self.blank, self.uncertain) == ("error", "class"):
            return table
        labels, remarks = settled_labels(pd.Series(table.text("label").cells()), self.blank, self.uncertain)
        self.notices += remarks
        # The rules write a 0 or a 1. Among grades, --positive may put that on the other side.
        named = {fold(name) for positive in self.positives for name in findings(positive)}
        for option, rule in (("--blank", self.blank), ("--uncertain", self.uncertain)):
            crossed = named & NEGATIVE if rule == "negative" else rule == "positive" and named and not named & POSITIVE
            if crossed and remarks and labels.nunique() > 2:
                raise UserError(
                    f"{table.name}: {option} {rule} stands for the label {int(rule == 'positive')}, which --positive "
                    f"puts on the other side. Write those labels as a class, or pass {option} skip"
                )
        return NamedTable(table.frame.assign(label=labels.to_numpy())[labels.notna().to_numpy()], table.name)

    def _predicted(self, table: NamedTable) -> NamedTable:
        """With --subset, without the cases for which some run has a blank in place of its output."""
        frame, lacking = table.frame, np.zeros(len(table), bool)
        by_class = [] if "score" in frame else possible_score_columns(table, table.text("label").names)
        for columns, what in ((["score"], "scores"), (by_class, "scores"), (["prediction"], "values")):
            if columns and columns[0] in frame:
                missing = np.logical_and.reduce([is_missing(frame[column]) for column in columns])
                if not self.subset:
                    table.refuse(columns[0], missing, f"has missing {what}", _SUBSET)
                lacking |= missing
        if not lacking.any():
            return table
        if "case" in frame:
            cases = table.text("case").codes
        else:  # runs are paired by position
            runs = [table.text(role).codes for role in ("condition", "split", "arm", "seed") if role in frame]
            cases = frame.groupby(runs).cumcount().to_numpy() if runs else np.arange(len(frame))
            if "split" in frame:
                cases = cases + len(frame) * table.text("split").codes.astype(np.int64)
        self._count_unpredicted(len(np.unique(cases[lacking])), len(np.unique(cases)))
        return NamedTable(frame[~np.isin(cases, cases[lacking])], table.name)


def _test_cases(table: NamedTable) -> int:
    frame = table.frame
    if "split" in frame:
        frame = frame[table.text("split").where(lambda name: SPLIT_WORDS.get(fold(name), "test") == "test")]
    if "case" in frame:
        return frame["case"].nunique()
    runs = [role for role in ("condition", "arm", "seed") if role in frame]  # each has a row for every case
    return int(frame.groupby(runs, dropna=False).size().max()) if runs and len(frame) else len(frame)


def _with_plain_classes(table: NamedTable) -> NamedTable:
    for column in {"label", "prediction"} & set(table.frame):
        written = table.text(column)
        if any(_plain_class(name) != name for name in written.names):
            table = NamedTable(table.frame.assign(**{column: written.rename(_plain_class).cells()}), table.name)
    return table


def _plain_class(name: str) -> str:
    """numpy writes the class 1 as 1.0e+00, and `predict` puts an apostrophe before one that a spreadsheet would run."""
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+0[01]|-?\d+\.0{4,}", name):
        return f"{float(name):g}"
    return re.sub(f"^'{FORMULA}", r"\1", name)


def _without_summaries(table: NamedTable, case: str, notices: list[str]) -> NamedTable:
    """Evaluation scripts often end their table with a row `mean`, which is no case."""
    column = case if case in table else next(iter(table.frame), "")
    if column not in table or pd.api.types.is_numeric_dtype(table.frame[column]):
        return table
    if not (is_summary := table.frame[column].astype("string").str.lower().isin(_SUMMARIES).to_numpy()).any():
        return table
    if column != case and table.frame[column].duplicated().any():  # it holds no ids, but perhaps arms
        return table
    notices.append("Rows named as a summary, such as `mean`, are no cases and were left out.")
    return NamedTable(table.frame[~is_summary], table.name)


def _without_split(table: NamedTable) -> NamedTable:
    return NamedTable(table.frame.drop(columns="split", errors="ignore"), table.name)


def _refuse_a_data_sets_split(table: NamedTable, labels: str) -> None:
    """A public data set's own split says nothing about models that were trained elsewhere."""
    if count := table.text("split").where(lambda name: SPLIT_WORDS.get(fold(name)) != "test").sum():
        raise UserError(
            f"{table.name}: {count:,} of its rows are not test cases by the column 'split' of {labels}. If the models "
            f"were trained on that split, pass --split split. To judge all cases, pass --split {NO_SPLIT}"
        )


def _stacked(parts: list[NamedTable]) -> NamedTable:
    """A table without arms is one arm, named after its file, or its folder. A message cites a row by its file."""
    paths = [Path(part.name.removesuffix(".gz")) for part in parts if "arm" not in part]
    by_folder = len(paths) > 1 and len({path.stem for path in paths}) == 1
    frames, arms = [], [path.absolute().parent.name if by_folder else path.stem for path in paths]
    if len(set(arms)) < len(arms):
        raise UserError("arms are named after their files, so give the tables different names, or a column 'arm'")
    for part in parts:
        if lacking := [
            role for role in ROLES if role != "arm" and role not in part and any(role in one for one in parts)
        ]:
            raise UserError(f"{part.name}: no column '{lacking[0]}', which another table has")
        frame = part.frame if "arm" in part else part.frame.assign(arm=arms.pop(0))
        file = Path(*Path(part.name).parts[-2 if by_folder else -1 :])
        frames.append(frame.set_axis(frame.index.astype(str) + f" of {file}"))
    names = [part.name for part in parts]
    return NamedTable(
        pd.concat(frames), ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"
    )
