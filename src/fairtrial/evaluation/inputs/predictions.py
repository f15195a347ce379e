"""Check a predictions table and arrange it as runs on one shared list of cases."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import as_text
from fairtrial.evaluation.inputs.arrangement import Arrangement
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.per_subject import RULE, Rules, by_subject
from fairtrial.evaluation.inputs.rare_findings import without_rare
from fairtrial.evaluation.inputs.runs import ROLES, RunTable
from fairtrial.evaluation.inputs.shared_cases import lost_cases, on_shared_cases
from fairtrial.evaluation.inputs.splits import Condition, ModelOutput, Predictions, Split
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.inputs.tasks import read_questions
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.tables.names import column_name
from fairtrial.tables.reading import MAX_ROWS

__all__ = ["ROLES", "Condition", "ModelOutput", "Predictions", "Split", "load"]


def load(
    frame: pd.DataFrame,
    settings: JudgeSettings,
    *,
    name: str = "predictions",
    training_subjects: Collection[str] = (),
    stated: Stated | None = None,
    ordered: bool = False,
) -> Predictions:
    """Read a predictions table, as a `Condition` for each condition and finding. `ordered` classes are grades.

    Messages cite `name` and the frame's index. A user's own table comes with what they `stated`. A trial's has none,
    as its cohort has settled all that.
    """
    if not 0 < len(frame) <= MAX_ROWS:
        raise UserError(f"{name}: has {len(frame):,} rows; between 1 and {MAX_ROWS:,} are needed")
    source = NamedTable(frame.rename(columns=column_name), name)
    if source.frame.columns.has_duplicates:
        repeated = source.frame.columns[source.frame.columns.duplicated()][0]
        raise UserError(f"{name}: has more than one column '{repeated}'")
    read: list[str] = []
    questions = read_questions(source, stated, settings, ordered, read)
    if settings.posthoc and all(len(question.outcomes.classes) != 2 for question in questions):
        raise UserError(f"{name}: post-hoc baselines of '{settings.posthoc[0]}' need two classes and scores")
    outputs = {RULE}.union(*(question.outcomes.columns for question in questions))
    # A class's score column may be named like a role, as that of the class `Case` is.
    scores = outputs & set(ROLES) - {"label", "score", "prediction"}
    table = RunTable(NamedTable(source.frame.drop(columns=list(scores)), name), settings)
    questions, left_out = on_shared_cases(questions, table, subset=bool(stated and stated.subset))
    arrangement, rules = Arrangement(table, outputs, settings, stated), _threshold_rules(table)

    conditions, done = [], []
    for condition in table.conditions.names:
        own = arrangement.conditions(condition, questions, training_subjects)
        if empty := [one.finding for one in questions if one.finding not in {found.finding for found in own}]:
            left_out.append(f"Left out, as no test case has them: {', '.join(empty)}.")
        for place, one in enumerate(own if settings.per_subject else ()):
            own[place], sentences = by_subject(one, str(settings.per_subject), rules)
            done += sentences
        own, rare = without_rare(own, settings)
        conditions += _numbered_together(own)
        left_out += rare
    columns = {**arrangement.strata, **arrangement.attributes}
    used = {name: one for name, one in columns.items() if name not in arrangement.skipped and " x " not in name}
    scope = list(dict.fromkeys([*left_out, *done]))
    notices = [
        *scope,
        *(f"Attribute '{name}': {as_text(one.notes)}." for name, one in used.items() if any(one.notes)),
        *(f"Not used as an attribute: {reason}." for reason in arrangement.skipped.values()),
        *questions[0].outcomes.notices,
        *read,
        *table.notices,
        *arrangement.notices,
    ]
    return Predictions(conditions, notices, list(arrangement.skipped), scope, lost_cases(questions, table))


def _threshold_rules(table: RunTable) -> Rules:
    if RULE not in table.source or not table.settings.per_subject:
        return {}
    rules = table.source.text(RULE)
    unknown = rules.where(lambda rule: not re.fullmatch(r"|tuned|(sensitivity|specificity):(0?\.\d+|1(\.0)?)", rule))
    table.source.refuse(RULE, unknown, "must be blank, tuned, or like sensitivity:0.9")
    return {
        (condition, arm, seed): rules.names[rules.codes[rows].max()]
        for (condition, split, arm, seed), rows in table.rows.items()
        if split == "val"
    }


def _numbered_together(findings: list[Condition]) -> list[Condition]:
    """With their subjects and clusters numbered from 0, and alike, so that they can share their resamples."""
    tests = [one.test for one in findings]
    subjects = np.unique(np.concatenate([test.subjects for test in tests]))
    clusters = np.unique(np.concatenate([[] if test.clusters is None else test.clusters for test in tests]))
    population = len(clusters) or len(subjects)
    numbered = []
    for one in findings:
        test = replace(one.test, subjects=np.searchsorted(subjects, one.test.subjects))
        if test.clusters is not None:
            test = replace(test, clusters=np.searchsorted(clusters, test.clusters))
        if len(np.unique(test.subjects if test.clusters is None else test.clusters)) < population:
            test = replace(test, population=population)
        by_fold = {key: _numbered_alone(val) for key, val in one.val_by_fold.items()}
        numbered.append(replace(one, test=test, val=one.val and _numbered_alone(one.val), val_by_fold=by_fold))
    return numbered


def _numbered_alone(split: Split) -> Split:
    return replace(split, subjects=np.unique(split.subjects, return_inverse=True)[1])
