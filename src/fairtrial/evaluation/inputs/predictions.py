"""Check a predictions table and arrange it as runs on one shared list of cases."""

import operator
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import as_text
from fairtrial.evaluation.inputs.attributes import Attribute, AttributeReader, attribute_name
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.inputs.labels import Outcomes, read_outcomes
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.metrics.kinds import Task
from fairtrial.evaluation.settings import JudgeSettings, parts
from fairtrial.tables.ids import ROUNDED, is_rounded, subjects_of
from fairtrial.tables.names import SPLIT_WORDS, column_name, fold
from fairtrial.tables.reading import MAX_ROWS

MAX_RUNS = 10_000
MAX_FOLDS = 100
_SLIP = 0.05  # a column that differs between runs on no more of the cases is an attribute with mistakes
ROLES = ("label", "score", "prediction", "case", "subject", "arm", "seed", "condition", "split", "fold")


@dataclass(frozen=True)
class ModelOutput:
    """The output of one seed's model, or of its folds' models, on the cases of a split."""

    predictions: np.ndarray  # [case]
    scores: np.ndarray  # [score, case]: none, the positive class's, or one per class
    folds: np.ndarray | None = None  # [case]: in cross-validation, the fold whose model scored it

    def equals(self, other: "ModelOutput") -> bool:
        return np.array_equal(self.predictions, other.predictions) and np.array_equal(self.scores, other.scores)


@dataclass(frozen=True)
class Split:
    """The cases of one split, and every run on them."""

    classes: list[str]
    labels: np.ndarray  # [case]
    subjects: np.ndarray  # [case], numbered from 0
    attributes: dict[str, Attribute]
    runs: dict[str, dict[str, ModelOutput]]  # by arm and seed
    task: Task = "classes"  # with `values`, there is one class, and a run's one row of scores holds its values
    clusters: np.ndarray | None = None  # [case], numbered from 0: what is resampled in place of the subjects
    # The findings of a condition number their subjects and clusters together, and so share their resamples. This is
    # how many of those that are resampled they have in all; 0 if this split has them all.
    population: int = 0
    strata: dict[str, Attribute] = field(default_factory=dict)  # the columns that contrasts are adjusted for
    has_sites: bool = False  # whether a column tells several sites apart

    @property
    def folds(self) -> int:
        """Of each seed; 1 without cross-validation."""
        run = next(iter(next(iter(self.runs.values())).values()))
        return 1 if run.folds is None else len(np.unique(run.folds))


@dataclass(frozen=True)
class Condition:
    name: str
    test: Split
    val: Split | None  # only where post-hoc baselines need it
    shared_subjects: int  # test subjects that are also in another split
    cohort: str | None = None  # the external cohort that the test cases are from
    val_by_fold: dict[tuple[str, int], Split] = field(default_factory=dict)  # by seed and fold, in place of `val`
    # A finding, a cut such as `>=2`, or a column of values, on the cases where it is known. Conditions of one title
    # belong together. If none of them is without a finding, their mean stands for the whole task.
    finding: str = ""

    @property
    def title(self) -> str:
        """The value of the column `condition` in the results."""
        return f"{self.name} on {self.cohort}".strip() if self.cohort else self.name


@dataclass(frozen=True)
class Predictions:
    conditions: list[Condition]
    notices: list[str]  # choices made in reading the table, which the user should know of
    skipped: list[str]  # spare columns that could not serve as attributes


def load(
    frame: pd.DataFrame,
    settings: JudgeSettings,
    *,
    name: str = "predictions",
    training_subjects: Collection[str] = (),
    stated: Stated | None = None,
) -> Predictions:
    """Read a predictions table. Messages cite `name` and the frame's index.

    A user's own table comes with what they `stated`. A trial's has none, as its cohort has settled all that.
    """
    if not 0 < len(frame) <= MAX_ROWS:
        raise UserError(f"{name}: has {len(frame):,} rows; between 1 and {MAX_ROWS:,} are needed")
    source = NamedTable(frame.rename(columns=column_name), name)
    if source.frame.columns.has_duplicates:
        repeated = source.frame.columns[source.frame.columns.duplicated()][0]
        raise UserError(f"{name}: has more than one column '{repeated}'")
    outcomes = read_outcomes(source, stated or Stated())
    # A class's score column may be named like a role, as that of the class `Case` is.
    scores = outcomes.columns & set(ROLES) - {"label", "score", "prediction"}
    table = _Table(NamedTable(source.frame.drop(columns=list(scores)), name), outcomes, settings, stated)
    conditions = [
        table.condition(name, code, set(map(str, training_subjects)))
        for code, name in enumerate(table.conditions.names)
    ]
    used = {name: one for name, one in table.attributes.items() if name not in table.skipped and " x " not in name}
    notices = [
        *(f"Attribute '{name}': {as_text(one.notes)}." for name, one in used.items() if any(one.notes)),
        *(f"Not used as an attribute: {reason}." for reason in table.skipped.values()),
    ]
    return Predictions(conditions, notices + table.notices, list(table.skipped))


class _Table:
    """The coded columns of a whole table."""

    def __init__(self, source: NamedTable, outcomes: Outcomes, settings: JudgeSettings, stated: Stated | None) -> None:
        self.source, self.outcomes, self.settings = source, outcomes, settings
        self.notices = list(outcomes.notices)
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
        tested = [rows for (_, split, _, _), rows in self.rows.items() if split == "test"]
        if not tested:
            raise UserError(f"{source.name}: column 'split' has no test rows, and only those are scored")
        taken = {*ROLES, *outcomes.columns, *(stated.ids if stated else ())}
        spare = [column for column in source.frame if column not in taken and not column.startswith("unnamed:")]
        if "case" not in source:
            self._refuse_pairing_by_position([name for name in source.frame if name not in {*ROLES, *outcomes.columns}])
        reader = AttributeReader(source, settings, tested[0], self.subjects, stated)
        self.attributes, self.skipped = reader.read(spare)
        self.named = {part for name in settings.named_attributes() for part in parts(attribute_name(name))}
        self._point_out_unused(spare)

    def _optional(self, column: str, default: str, *, blanks: bool = False) -> Coded:
        if column in self.source:
            return self.source.names(column, MAX_RUNS, blanks=blanks)
        return Coded.constant(default, len(self.source))

    def _folds(self) -> Coded | None:
        """None unless the test rows are in several folds. A column that is asked for as an attribute is only that."""
        if "fold" not in self.source or "fold" in map(column_name, self.settings.columns()):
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

    def _refuse_pairing_by_position(self, columns: list[str]) -> None:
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

    def _point_out_unused(self, spare: list[str]) -> None:
        """A role's column under another name would silently pool runs or patients."""
        hints = {
            "subject": r"patient|subject|lesion|person|participant",
            "seed": r"seed|^run",
            "fold": r"fold|^cv",
            "arm": r"^(model|method|algorithm)",
            "split": r"split|^(set|partition|subset)$",
        }
        for role, pattern in hints.items():
            similar = [column for column in spare if re.search(pattern, column) and column not in self.named]
            if role == "subject":  # a column that is a fine attribute, such as patient_sex, is no id
                similar = [column for column in similar if column in self.skipped]
            if role not in self.source and similar:
                self.notices.append(
                    f"There is no '{role}' column. If '{similar[0]}' is one, pass --{role} {shlex.quote(similar[0])}."
                )

    def condition(self, name: str, code: int, training_subjects: set[str]) -> Condition:
        test = self._split(name, "test")
        if test is None:
            raise UserError(f"{self.source.name}: the condition '{name}' has no test rows")
        if self.folds is not None:
            return self._cross_validated(name, code, test, self.folds)
        here, tested = self.conditions.codes == code, self.splits.where(lambda split: split == "test")
        names = np.array(self.subjects.names, object)
        inside, outside = (
            names[np.flatnonzero(np.bincount(self.subjects.codes[here & rows]))] for rows in (tested, ~tested)
        )
        val = self._split(name, "val") if self.settings.posthoc else None
        return Condition(name, test, val, len(training_subjects.union(outside).intersection(inside)))

    def _cross_validated(self, name: str, code: int, test: Split, folds: Coded) -> Condition:
        counts = {len(np.unique(run.folds)) for runs in test.runs.values() for run in runs.values()}  # type: ignore[arg-type]
        if len(counts) > 1 or max(counts) > MAX_FOLDS:
            raise UserError(
                f"{self.source.name}: every arm and seed needs the same number of folds, at most {MAX_FOLDS}, but "
                f"there are {' and '.join(map(str, sorted(counts)))}"
            )
        columns = {"arm": self.arms, "seed": self.seeds, "subject": self.subjects, "fold": folds}
        rows = pd.DataFrame({role: column.codes for role, column in columns.items()})
        rows = rows.assign(tested=self.splits.where(lambda split: split == "test"))[self.conditions.codes == code]
        rows = rows.drop_duplicates()
        # A subject leaks if one model both learnt from it and was tested on it, as it is if two folds test it.
        leaked = rows.duplicated(list(columns))
        leaked |= rows.tested & rows.duplicated(["arm", "seed", "subject", "tested"])
        val = {}
        for (*where, _, seed), own in self.rows.items() if self.settings.posthoc else ():
            for number in np.unique(folds.codes[own]).tolist() if where == [name, "val"] else ():
                if (seed, number) not in val and (split := self._split(name, "val", (seed, number))):
                    val[seed, number] = split
        return Condition(name, test, None, rows.subject[leaked].nunique(), val_by_fold=val)

    def _split(self, condition: str, split: str, only: tuple[str, int] | None = None) -> Split | None:
        """`only` is a seed and a fold."""
        found = {}
        for (*where, arm, seed), rows in self.rows.items():
            if where == [condition, split] and (only is None or seed == only[0]):
                if only and self.folds:
                    rows = rows[self.folds.codes[rows] == only[1]]
                found[arm, seed] = rows[np.argsort(self.cases.codes[rows], kind="stable")]
        if not found:
            return None
        (first_run, first), *_ = found.items()
        for run, rows in found.items():
            self._check_repeats(run, rows)
            self._check_same_cases((first_run, first), (run, rows))
            self._check_agreement("label", self.outcomes.labels, first, rows)
            self._check_agreement("subject", self.subjects.codes, first, rows)
        attributes = {}
        for name, attribute in self.attributes.items():
            kept = attribute.take(first)
            differing = max(np.mean(attribute.codes[rows] != kept.codes) for rows in found.values())
            if differing > _SLIP and not set(parts(name)) <= self.named:
                self.skipped[name] = f"column '{name}' describes runs, not cases"
                continue
            for rows in found.values():
                self._check_agreement(name, attribute.codes, first, rows)
            attributes[name] = kept
        runs: dict[str, dict[str, ModelOutput]] = {arm: {} for arm, _ in found}
        for arm, seed in sorted(found, key=lambda run: self.seeds.names.index(run[1])):
            rows = found[arm, seed]
            scores = np.array([column[rows] for column in self.outcomes.scores]).reshape(-1, len(rows))
            runs[arm][seed] = ModelOutput(
                self.outcomes.predictions[rows], scores, self.folds.codes[rows] if self.folds else None
            )
        subjects = np.unique(self.subjects.codes[first], return_inverse=True)[1]
        return Split(self.outcomes.classes, self.outcomes.labels[first], subjects, attributes, runs)

    def _refuse(self, column: str, rows: np.ndarray, problem: str) -> None:
        wrong = np.zeros(len(self.source), bool)
        wrong[rows] = True
        self.source.refuse(column, wrong, problem)

    def _check_repeats(self, run: tuple[str, str], rows: np.ndarray) -> None:
        if len(repeats := np.flatnonzero(np.diff(self.cases.codes[rows]) == 0)):
            problem = f"has duplicate rows for arm '{run[0]}', seed {run[1]}"
            problem += f" ({len(repeats):,} in all)"
            if self.folds and (self.folds.codes[rows[repeats]] != self.folds.codes[rows[repeats + 1]]).all():
                problem += ". If each fold's model scored the same cases, pass --seed fold"
            self._refuse("case", rows[np.r_[repeats[:2], repeats[:2] + 1]], problem)

    def _check_same_cases(self, *both: tuple[tuple[str, str], np.ndarray]) -> None:
        if np.array_equal(*(self.cases.codes[rows] for _, rows in both)):
            return
        for ((arm, seed), rows), ((other, other_seed), other_rows) in (both, both[::-1]):
            extra = rows[~np.isin(self.cases.codes[rows], self.cases.codes[other_rows])]
            problem = f"arm '{arm}', seed {seed} has cases that arm '{other}', seed {other_seed} lacks"
            if arm == other and len(extra) == len(rows):
                problem += ". If the seeds are folds of a cross-validation, name that column with --fold"
            self._refuse("case" if "case" in self.source else "label", extra, f"differs between runs, as {problem}")

    def _check_agreement(self, column: str, values: np.ndarray, first: np.ndarray, rows: np.ndarray) -> None:
        if len(differing := np.flatnonzero(values[first] != values[rows])):
            hint = "" if "case" in self.source else " (with no 'case' column, rows are paired by position)"
            cited = np.r_[first[differing[:2]], rows[differing[:2]]]
            self._refuse(parts(column)[0], cited, f"differs between runs on the same case{hint}")
