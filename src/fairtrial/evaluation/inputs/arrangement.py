"""Arrange a table's rows as runs on one shared list of cases, for each condition and question."""

import re
import shlex
from collections.abc import Collection

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.attributes import AttributeReader, attribute_name
from fairtrial.evaluation.inputs.columns import Coded
from fairtrial.evaluation.inputs.questions import Question
from fairtrial.evaluation.inputs.runs import ROLES, RunTable
from fairtrial.evaluation.inputs.sites import has_sites, read_clusters
from fairtrial.evaluation.inputs.splits import Condition, ModelOutput, Split
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.settings import JudgeSettings, parts
from fairtrial.tables.names import column_name

MAX_FOLDS = 100
_SLIP = 0.05  # a column that differs between runs on no more of the cases is an attribute with mistakes


class Arrangement:
    """Its splits number subjects and clusters as the whole table does."""

    def __init__(self, table: RunTable, outputs: set[str], settings: JudgeSettings, stated: Stated | None) -> None:
        """`outputs` are the columns that hold labels, scores or values."""
        self.table, self.settings = table, settings
        self.notices: list[str] = []
        others = [column for column in table.source.frame if column not in {*ROLES, *outputs}]
        # The groups of the clusters' own column have one cluster each, which gives no interval.
        taken = {*(stated.ids if stated else ()), column_name(settings.cluster or "")}
        spare = [column for column in others if column not in taken and not column.startswith("unnamed:")]
        if "case" not in table.source:
            table.refuse_pairing_by_position(others)
        first = next(rows for run, rows in table.rows.items() if run[1] == "test")
        sample = first[np.unique(table.cases.codes[first], return_index=True)[1]]
        reader = AttributeReader(table.source, settings, sample, table.subjects, stated)
        self.attributes, self.skipped = reader.read(spare)
        self.strata = reader.strata()
        self.clusters = read_clusters(table, settings.cluster) if settings.cluster else None
        self.has_sites = has_sites(table, others, sample)
        self.named = {part for name in settings.named_attributes() for part in parts(attribute_name(name))}
        self._point_out_unused(spare)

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
            if role not in self.table.source and similar:
                self.notices.append(
                    f"There is no '{role}' column. If '{similar[0]}' is one, pass --{role} {shlex.quote(similar[0])}."
                )

    def conditions(self, name: str, questions: list[Question], training_subjects: Collection[str]) -> list[Condition]:
        """One for each question that has test cases under this condition."""
        table, found = self.table, []
        shared = self._leaked_by_folds(name, table.folds) if table.folds else self._leaked(name, training_subjects)
        needs_val = bool(self.settings.posthoc or self.settings.per_subject)
        for question in questions:
            if (test := self._split(question, name, "test")) is None:
                continue
            val, by_fold = None, {}
            if table.folds:
                self._check_folds(test, question)
                by_fold = self._val_by_fold(question, name, table.folds) if needs_val else {}
            elif needs_val:
                val = self._split(question, name, "val")
            found.append(Condition(name, test, val, shared, val_by_fold=by_fold, finding=question.finding))
        if not found:
            problem = f"the condition '{name}' has no test rows" if name else "no test case is left to score"
            raise UserError(f"{table.source.name}: {problem}")
        return found

    def _leaked(self, condition: str, training_subjects: Collection[str]) -> int:
        table = self.table
        here, names = table.conditions.where(lambda name: name == condition), np.array(table.subjects.names, object)
        inside, outside = (
            names[np.flatnonzero(np.bincount(table.subjects.codes[here & rows]))]
            for rows in (table.tested, ~table.tested)
        )
        return len({*map(str, training_subjects), *outside}.intersection(inside))

    def _leaked_by_folds(self, condition: str, folds: Coded) -> int:
        """A subject leaks if one model both learnt from it and was tested on it, as it is if two folds test it."""
        table = self.table
        columns = {"arm": table.arms, "seed": table.seeds, "subject": table.subjects, "fold": folds}
        rows = pd.DataFrame({role: column.codes for role, column in columns.items()}).assign(tested=table.tested)
        rows = rows[table.conditions.where(lambda name: name == condition)].drop_duplicates()
        leaked = rows.duplicated(list(columns))
        leaked |= rows.tested & rows.duplicated(["arm", "seed", "subject", "tested"])
        return rows.subject[leaked].nunique()

    def _check_folds(self, test: Split, question: Question) -> None:
        counts = {len(np.unique(run.folds)) for runs in test.runs.values() for run in runs.values()}  # type: ignore[arg-type]
        if (len(counts) > 1 and not question.finding) or max(counts) > MAX_FOLDS:  # a finding is then too rare
            raise UserError(
                f"{self.table.source.name}: every arm and seed needs the same number of folds, at most {MAX_FOLDS}, "
                f"but there are {' and '.join(map(str, sorted(counts)))}"
            )

    def _val_by_fold(self, question: Question, condition: str, folds: Coded) -> dict[tuple[str, int], Split]:
        val = {}
        for (*where, _, seed), own in self.table.rows.items():
            for number in np.unique(folds.codes[own]).tolist() if where == [condition, "val"] else ():
                if (seed, number) not in val and (split := self._split(question, condition, "val", (seed, number))):
                    val[seed, number] = split
        return val

    def _split(
        self, question: Question, condition: str, split: str, only: tuple[str, int] | None = None
    ) -> Split | None:
        """`only` is a seed and a fold."""
        table, outcomes, found = self.table, question.outcomes, {}
        for (*where, arm, seed), rows in table.rows.items():
            if where == [condition, split] and (only is None or seed == only[0]):
                if only and table.folds:
                    rows = rows[table.folds.codes[rows] == only[1]]
                if question.rows is not None:
                    rows = rows[question.rows[rows]]
                found[arm, seed] = rows[np.argsort(table.cases.codes[rows], kind="stable")]
        if not any(map(len, found.values())):
            return None
        (first_run, first), *_ = found.items()
        clusters = self.clusters if split == "test" else None
        of_cases = {"label": outcomes.labels, "subject": table.subjects.codes}
        of_cases |= {parts(name)[0]: strata.codes for name, strata in self.strata.items()}
        of_cases |= {} if clusters is None else {column_name(self.settings.cluster): clusters}
        for run, rows in found.items():
            table.check_repeats(run, rows)
            table.check_same_cases((first_run, first), (run, rows))
            for column, codes in of_cases.items():
                table.check_agreement(column, codes, first, rows)
        attributes = {}
        for name, attribute in self.attributes.items():
            kept = attribute.take(first)
            differing = max(np.mean(attribute.codes[rows] != kept.codes) for rows in found.values())
            if differing > _SLIP and not set(parts(name)) <= self.named:
                self.skipped[name] = f"column '{name}' describes runs, not cases"
                continue
            for rows in found.values():
                table.check_agreement(parts(name)[0], attribute.codes, first, rows)
            attributes[name] = kept
        runs: dict[str, dict[str, ModelOutput]] = {arm: {} for arm, _ in found}
        for arm, seed in sorted(found, key=lambda run: table.seeds.names.index(run[1])):
            rows = found[arm, seed]
            scores = np.array([column[rows] for column in outcomes.scores]).reshape(-1, len(rows))
            folds = table.folds.codes[rows] if table.folds else None
            runs[arm][seed] = ModelOutput(outcomes.predictions[rows], scores, folds)
        return Split(
            outcomes.classes,
            outcomes.labels[first],
            table.subjects.codes[first],
            attributes,
            runs,
            task=question.task,
            clusters=None if clusters is None else clusters[first],
            strata={name: strata.take(first) for name, strata in self.strata.items()},
            has_sites=self.has_sites,
        )
