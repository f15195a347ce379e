"""Runs that lack some of a finding's cases. A model often fails on the hard ones, so none drops out unremarked."""

from dataclasses import replace

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.questions import Question
from fairtrial.evaluation.inputs.runs import RunTable


def on_shared_cases(questions: list[Question], table: RunTable, subset: bool) -> tuple[list[Question], list[str]]:
    """The questions on the cases for which every run has an output, and a notice that counts the others by arm."""
    lacking: dict[str, list[np.ndarray]] = {}  # by arm
    kept, findings = [], []
    for question in questions:
        if question.rows is None:
            kept.append(question)
            continue
        rows = question.rows.copy()
        for runs in _alike_runs(table):
            labelled = {run: own[rows[own]] for run, own in runs.items()}
            expected = np.unique(table.cases.codes[np.concatenate(list(labelled.values()))])
            gaps = []
            for (_, _, arm, _), own in labelled.items():
                scored = own if question.failed is None else own[~question.failed[own]]
                if len(gap := np.setdiff1d(expected, table.cases.codes[scored])):
                    lacking.setdefault(arm, []).append(gap)
                    gaps.append(gap)
            if gaps:
                findings.append(question.finding)
                for own in labelled.values():
                    rows[own[np.isin(table.cases.codes[own], np.concatenate(gaps))]] = False
        kept.append(replace(question, rows=rows))
    if not lacking:
        return questions, _without_a_value(questions, table)
    cases = {arm: np.unique(np.concatenate(gaps)) for arm, gaps in lacking.items()}
    counts = ", ".join(f"{arm} for {len(own):,}" for arm, own in cases.items())
    total, where = (
        len(np.unique(np.concatenate(list(cases.values())))),
        ", ".join(filter(None, dict.fromkeys(findings))),
    )
    output = "finite value" if questions[0].task == "values" else "prediction"
    problem = (
        f"For {total:,} case{'s' * (total > 1)}, some run has no {output}{f' of {where}' if where else ''}: {counts}"
    )
    if not subset:
        example = table.cases.names[next(iter(cases.values()))[0]]
        raise UserError(
            f"{table.source.name}: {problem}. One is '{example}'. If a model failed on them, write its worst result "
            "there, such as a Dice of 0. To compare the arms on the cases that they share, pass --subset"
        )
    left_out = f"{problem}. They were left out of every arm, which would flatter a model that failed on them."
    return kept, [left_out, *_without_a_value(questions, table)]


def lost_cases(questions: list[Question], table: RunTable) -> int:
    """How many test cases none of these questions is asked of."""
    asked = np.any([table.tested if one.rows is None else one.rows for one in questions], axis=0)
    codes = table.cases.codes
    return len(np.setdiff1d(codes[table.tested], codes[table.tested & asked]))


def _without_a_value(questions: list[Question], table: RunTable) -> list[str]:
    """A sentence on the test cases that are blank in every run."""
    blank = {one.finding: lost_cases([one], table) for one in questions if one.task == "values"}
    counts = ", ".join(f"{count:,} {f'in {name}' if name else 'cases'}" for name, count in blank.items() if count)
    return (
        [f"A case with no value in any run is taken to lack that organ, and is left out: {counts}."] if counts else []
    )


def _alike_runs(table: RunTable) -> list[dict[tuple[str, ...], np.ndarray]]:
    """The rows of runs that must have the same cases. In a cross-validation, each seed has its own val cases."""
    groups: dict[tuple[str, ...], dict[tuple[str, ...], np.ndarray]] = {}
    for run, rows in table.rows.items():
        condition, split, _, seed = run
        if split != "train":
            groups.setdefault((condition, split, seed if table.folds and split == "val" else ""), {})[run] = rows
    return list(groups.values())
