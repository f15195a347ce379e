"""Classes that are ordered grades, and the cuts that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.labels import Outcomes, read_outcomes
from fairtrial.evaluation.inputs.questions import Question, binary
from fairtrial.evaluation.inputs.score_columns import OURS, possible_score_columns
from fairtrial.evaluation.inputs.scores import sigmoid
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.thresholds import threshold_for_share
from fairtrial.tables.grades import grade_numbers, may_mean_ungradable
from fairtrial.tables.labels import class_named
from fairtrial.tables.names import SPLIT_WORDS, column_name, fold

_STRAY = 0.02  # the share of scores on the grades' scale that may lie over a step beyond its ends


def has_one_score(source: NamedTable) -> bool:
    """Whether a model of grades gives one number, as a regression does, and no probability of each."""
    return "score" in source and not possible_score_columns(source, source.text("label").names)


def grade_questions(
    source: NamedTable, stated: Stated | None, settings: JudgeSettings, notices: list[str]
) -> Iterator[Question]:
    """The grades as the whole task, and then each of the stated cuts."""
    own, ranking = stated or Stated(), None
    has_calls = "prediction" in source
    if stated and len(source.text("label").folded().names) < 3:
        raise UserError(f"{source.name}: --ordinal needs three or more grades. Two are classes, so leave it out")
    if has_one_score(source):
        source, ranking = _from_one_score(source, own, settings, notices)
    outcomes = read_outcomes(source, own)
    outcomes = _reordered(outcomes, _order(source, outcomes.classes, stated))
    yield Question("", outcomes, "grades")
    for grade in dict.fromkeys(class_named(_bare(cut), outcomes.classes, source.name) for cut in own.cuts):
        if not (place := outcomes.classes.index(grade)):
            raise UserError(f"every case has the grade {grade} or more: name a higher one with --cut")
        scores, calls = ranking, outcomes.predictions >= place
        if outcomes.scores:
            scores = np.sum(outcomes.scores[place:], axis=0).clip(0, 1)
            calls = calls if has_calls and settings.per_subject != "mean" else scores >= 0.5
        yield Question(f">={grade}", binary(outcomes.labels >= place, scores, calls, set()))


def _bare(cut: str) -> str:
    return cut.strip().removeprefix(">=").strip()


def _order(source: NamedTable, classes: Sequence[str], stated: Stated | None) -> list[str]:
    columns = list(OURS.columns(source))
    if stated is None and set(map(column_name, classes)) <= set(columns):  # a trial writes its scores in order
        return sorted(classes, key=lambda name: columns.index(column_name(name)))
    if stated and stated.grades:
        spelling = {fold(name): name for name in classes}
        if stray := spelling.keys() - set(map(fold, stated.grades)):
            raise UserError(f"{source.name}: --grades lacks the class '{spelling[min(stray)]}'")
        return list(dict.fromkeys(spelling.get(fold(name), name) for name in stated.grades))
    if (numbers := grade_numbers(classes)) is None:
        raise UserError(
            f"{source.name}: the order of the grades {', '.join(classes[:20])} is not certain. List them, lowest "
            "first, as in --grades none,mild,severe"
        )
    if stated and may_mean_ungradable(numbers):
        raise UserError(f"{source.name}: -1 could be a grade or mean ungradable. Pass --grades, or --uncertain skip")
    return sorted(classes, key=numbers.__getitem__)


def _reordered(outcomes: Outcomes, grades: list[str]) -> Outcomes:
    place = np.array([grades.index(name) for name in outcomes.classes], np.int16)
    by_class = dict(zip(outcomes.classes, outcomes.scores, strict=False))
    scores = outcomes.scores
    if len(scores) > 1:
        scores = [by_class.get(name, np.zeros(len(outcomes.labels))) for name in grades]
    labels, predictions = place[outcomes.labels], place[outcomes.predictions]
    return replace(outcomes, classes=grades, labels=labels, predictions=predictions, scores=scores)


def _from_one_score(
    source: NamedTable, stated: Stated, settings: JudgeSettings, notices: list[str]
) -> tuple[NamedTable, np.ndarray]:
    """The table with a predicted grade in place of the score; and the score between 0 and 1, in its own order."""
    if settings.per_subject == "mean":
        raise UserError("--per-subject mean needs a probability of each grade. With one score, pass max")
    scores = source.numbers("score")
    source.refuse("score", np.isnan(scores), "has missing scores")
    frame = source.frame.drop(columns="score")
    if "prediction" not in source:
        labels = source.names("label", len(source))
        source.refuse("label", labels.where(lambda name: not name), "is blank (--blank can be skip)")
        grades = _order(source, labels.names, stated)
        truth = np.array([grades.index(name) for name in labels.names])[labels.codes]
        frame = frame.assign(prediction=np.array(grades, object)[_predicted(source, scores, truth, grades, notices)])
    notices.append("One score for all grades is no probability, so calibration is not judged.")
    return NamedTable(frame, source.name), sigmoid((scores - scores.mean()) / (scores.std() or 1))


def _predicted(
    source: NamedTable, scores: np.ndarray, truth: np.ndarray, grades: list[str], notices: list[str]
) -> np.ndarray:
    """The place of each row's predicted grade."""
    numbers = pd.to_numeric(pd.Series(grades), errors="coerce").to_numpy(float)
    runs = source.rows_by("condition", "arm", "seed")
    if (np.diff(numbers) > 0).all() and all(_on_scale(scores[rows], numbers, truth[rows]) for rows in runs):
        notices.append("The scores lie on the grades' scale, so each predicts the nearest grade.")
        return np.searchsorted((numbers[1:] + numbers[:-1]) / 2, scores, side="right")
    is_val = np.zeros(len(source), bool)
    if "split" in source:
        is_val = source.text("split").where(lambda name: SPLIT_WORDS.get(fold(name)) == "val")
    places = np.zeros(len(source), int)
    for rows in source.rows_by("condition", "arm", "seed", "fold"):
        if not len(val := rows[is_val[rows]]):
            raise UserError(
                f"{source.name}: the scores do not lie on the grades' scale, so they predict no grade. Give the "
                "predicted grades with --prediction, or add rows whose split is val, on which cut points are fitted"
            )
        points = [threshold_for_share(scores[val], np.mean(truth[val] >= place)) for place in range(1, len(grades))]
        places[rows] = np.searchsorted(points, scores[rows], side="right")
    notices.append("Each model's scores were cut into grades so that on its val rows each grade has its true share.")
    return places


def _on_scale(scores: np.ndarray, grades: np.ndarray, truth: np.ndarray) -> bool:
    """A probability of disease also lies between the lowest and the highest grade, but never passes 1."""
    step = np.diff(grades).mean()
    stray = np.mean((scores < grades[0] - step) | (scores > grades[-1] + step))
    is_probability = scores.min() >= 0 and scores.max() <= 1 < grades[-1]
    return stray <= _STRAY and not is_probability and abs(scores.mean() - grades[truth].mean()) <= step / 2
